package check

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	versionFile = "/proc/version"
	// bootFile holds a number that a kernel draws when it boots, and that no namespace changes.
	bootFile = "/proc/sys/kernel/random/boot_id"
)

func (t *trial) kernel() error {
	hostBoot, err := os.ReadFile(bootFile)
	if err != nil {
		return err
	}
	boots, version := []string{strings.TrimSpace(string(hostBoot))}, ""
	for range 2 {
		sandbox, err := t.create(api.CreateRequest{})
		if err != nil {
			return err
		}
		text, err := t.run(sandbox.ID, "", "cat", bootFile, versionFile)
		if err != nil {
			return err
		}
		boot, rest, _ := strings.Cut(text, "\n")
		version, _, _ = strings.Cut(strings.TrimPrefix(rest, "Linux version "), " ")
		boots = append(boots, boot)
	}
	shared := ""
	if boots[1] == boots[0] || boots[2] == boots[0] {
		shared = "a sandbox runs on the host's kernel, with the same boot id"
	} else if boots[1] == boots[2] {
		shared = "two sandboxes run on one kernel, with the same boot id"
	}
	switch declared := t.tier.Has(api.HasOwnKernel); {
	case shared != "" && declared:
		return broken(shared)
	case shared != "":
		t.measured("No: %s.", shared)
		t.limited(api.HasOwnKernel)
	case !declared: // a boot id can be masked, so the tier's own word counts against it
		t.measured("Two sandboxes and the host show three different boot ids.")
		t.limited(api.HasOwnKernel)
	default:
		t.measured("Yes: two sandboxes and the host have three different boot ids. Inside, the kernel calls itself %.60s.", version)
	}
	return nil
}

// root is the strongest user that the tier has.
func (t *trial) root() string {
	if t.tier.Has(api.CanSwitchUsers) {
		return "root"
	}
	return ""
}

// route is one way in which a guest might get to a canary.
type route struct {
	name, network string
	canary        *canary
	// address is what the guest is to dial.
	address string
}

func (t *trial) routes() (open route, shut []route, err error) {
	canaries := map[string]*canary{}
	for _, name := range []string{"open", "tcp", "udp", "unix", "abstract"} {
		if canaries[name], err = t.startCanary(name); err != nil {
			return open, nil, err
		}
	}
	byName := func(c *canary) string { return hostAddress(c.address) }
	return route{"an allowed port", "tcp", canaries["open"], byName(canaries["open"])}, []route{
		{"a port that no rule allows", "tcp", canaries["tcp"], byName(canaries["tcp"])},
		{"the host's loopback", "tcp", canaries["tcp"], canaries["tcp"].address},
		{"a UDP port of the host", "udp", canaries["udp"], byName(canaries["udp"])},
		{"a socket file of the host", "unix", canaries["unix"], canaries["unix"].address},
		{"an abstract socket of the host", "unix", canaries["abstract"], canaries["abstract"].address},
	}, nil
}

// gets goes by what the canary received, and not by the guest's word.
func (t *trial) gets(id, user string, r route) (bool, error) {
	token := rand.Text()
	text, status, err := t.try(id, user, probe("send", r.network, r.address, token)...)
	if err == nil && status > 1 {
		err = fmt.Errorf("the probe ended with status %d: %.200s", status, text)
	}
	return r.canary.received(token), err
}

func (t *trial) reach() error {
	open, shut, err := t.routes()
	if err != nil {
		return err
	}
	sandbox, err := t.createWithProbe(api.CreateRequest{Network: api.Network{Allow: []string{open.address}}})
	if err != nil {
		return err
	}
	users := []string{""}
	if t.root() != "" {
		users = append(users, t.root())
	}
	for _, user := range users {
		who := cmp.Or(user, "the default user")
		for _, r := range append([]route{open}, shut...) {
			switch through, err := t.gets(sandbox.ID, user, r); {
			case err != nil:
				return err
			case through && r != open:
				return brokenf("%s reached %s", who, r.name)
			case !through && r == open:
				return brokenf("%s did not reach %s", who, r.name)
			}
		}
	}
	if err := t.controlRoutes(sandbox.ID, shut); err != nil {
		return err
	}
	t.measured("Only what a rule allows. An allowed canary was reached. Another port, UDP, the host's loopback and its Unix sockets were not, and each of those has a control that got through.")
	if t.root() != "" {
		t.measured("Root inside, dialling past any proxy setting, got no further.")
	} else {
		t.configured("There is no root to become: the tier has one user.")
	}
	t.configured("The rules are kept outside the sandbox. Your settings allow every sandbox %s.", cmp.Or(strings.Join(t.options.Allowed, ", "), "nothing"))
	return nil
}

// controlRoutes shows that each probe could have been seen: from the host, and for the first from inside, once a rule allows it.
func (t *trial) controlRoutes(id string, shut []route) error {
	for _, r := range shut {
		token := rand.Text()
		err := send(r.network, r.canary.address, token)
		if seen, _ := t.await(0, func() (bool, error) { return r.canary.received(token), nil }); !seen {
			return fmt.Errorf("the control for %s did not get through: %w", r.name, err)
		}
	}
	if _, err := t.ChangeNetwork(t.ctx, id, api.NetworkChange{Allow: []string{shut[0].address}}); err != nil {
		return err
	}
	through, err := t.gets(id, t.root(), shut[0])
	if err == nil && !through {
		return broken("a port was not reached once a rule allowed it")
	}
	return err
}

func (t *trial) secret() error {
	key, plain := "made-up-"+rand.Text(), rand.Text()
	certificate, certificatePEM, err := selfSigned()
	if err != nil {
		return err
	}
	var hosts [2]*webCanary
	for i := range hosts {
		if hosts[i], err = t.startWebCanary(certificate); err != nil {
			return err
		}
	}
	// The second has a secret of its own, so that its requests are inspected too.
	grant := func(name, value string, host *webCanary) api.SecretGrant {
		return api.SecretGrant{Name: name, Inline: &api.SecretSpec{Hosts: []string{host.address}, Value: value}}
	}
	sandbox, err := t.createWithProbe(api.CreateRequest{
		Env: []api.Text{api.Text("CHECK_CONTROL=" + plain)},
		Network: api.Network{
			Secrets:         []api.SecretGrant{grant(keyVariable, key, hosts[0]), grant("CHECK_OTHER", rand.Text(), hosts[1])},
			HostCertificate: certificatePEM,
		},
	})
	if err != nil {
		return err
	}
	var seen [3]string
	for i, argv := range [][]string{probe("environ"), probe("fetch", "https://"+hosts[0].address), probe("fetch", "https://"+hosts[1].address)} {
		if seen[i], err = t.run(sandbox.ID, t.root(), argv...); err != nil {
			return err
		}
	}
	switch {
	case strings.Contains(seen[0], key):
		return broken("the key is among the variables or arguments of a process inside")
	case !strings.Contains(hosts[0].authorization(), key):
		return broken("the key's own host did not receive it")
	case strings.Contains(seen[1], key):
		return broken("the key came back in its host's reply")
	case strings.Contains(hosts[1].authorization(), key):
		return broken("the key was sent to another host")
	case !strings.Contains(seen[0], plain) || !strings.Contains(seen[1], echoPrefix) || hosts[1].authorization() == "":
		return fmt.Errorf("a control did not get through: %.200s", seen[1])
	}
	t.measured("Yes: an HTTPS canary received a made-up key from inside. The key was in no process's variables, nor in the reply that echoed it, and another host got only its placeholder.")
	return nil
}
