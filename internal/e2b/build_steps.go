//go:build linux

package e2b

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/build"
)

const (
	maxSteps = 1000
	// inBash runs its first argument as E2B does, or in sh where an image has no bash.
	inBash = `exec "$(command -v bash || echo sh)" -c "$0"`
	// keepAccount puts into the image the account that Paddock otherwise only lays over it.
	keepAccount = `set -e; mkdir -p /etc /home/user
grep -qs ^root: /etc/passwd || echo root:x:0:0:root:/root:/bin/sh >>/etc/passwd
grep -qs ^user: /etc/passwd || echo "user:x:1000:1000::/home/user:$(command -v bash || echo /bin/sh)" >>/etc/passwd
grep -qs ^user: /etc/group || echo user:x:1000: >>/etc/group
chown "user:$(id -g user)" /home/user`
)

type buildPlan struct {
	FromImage         string         `json:"fromImage"`
	FromTemplate      string         `json:"fromTemplate"`
	FromImageRegistry *registryLogin `json:"fromImageRegistry"`
	Force             bool           `json:"force"`
	Steps             []planStep     `json:"steps"`
	StartCmd          string         `json:"startCmd"`
	ReadyCmd          string         `json:"readyCmd"`
}

type planStep struct {
	Type      string   `json:"type"`
	Args      []string `json:"args"`
	FilesHash string   `json:"filesHash"`
	Force     bool     `json:"force"`
	// The SDK has seen to these by the time it uploads.
	ForceUpload     bool `json:"forceUpload"`
	ResolveSymlinks bool `json:"resolveSymlinks"`
	Gzip            bool `json:"gzip"`
}

// addSteps follows E2B, where a build from an image begins as `user` in that user's home.
func (s *Server) addSteps(request *build.Request, team string, plan buildPlan, start api.Image) error {
	if len(plan.Steps) > maxSteps {
		return api.Errorf(api.Invalid, "a template has at most %d steps", maxSteps)
	}
	user := start.User
	if plan.FromTemplate == "" || user == "" {
		user = api.DefaultUser
		request.Steps = []api.BuildStep{
			{Title: "Adding the account " + user, Run: []string{"/bin/sh", "-c", keepAccount}, User: "root"}, {User: user}, {Workdir: api.DefaultHome},
		}
	}
	request.Archives = map[int]build.Archive{}
	for i, given := range plan.Steps {
		step, err := given.translate(user)
		if err != nil {
			return fmt.Errorf("step %d: %w", i+1, err)
		}
		if step.Copy != nil {
			path, err := s.uploadPath(team, given.FilesHash)
			if _, missing := os.Stat(path); err != nil || missing != nil {
				return api.Errorf(api.Invalid, "step %d: its files have not been uploaded", i+1)
			}
			request.Archives[len(request.Steps)] = func() (io.ReadCloser, error) { return os.Open(path) }
		}
		if step.Run == nil {
			user = cmp.Or(step.User, user)
		}
		step.Title, step.NoCache = fmt.Sprintf("[%d/%d] %s %.500s", i+1, len(plan.Steps), given.Type, given.Args[0]), given.Force
		request.Steps = append(request.Steps, step)
	}
	request.Steps = append(request.Steps, api.BuildStep{Labels: map[string]string{teamLabel: team}})
	if plan.StartCmd+plan.ReadyCmd != "" {
		request.Template = &api.Template{Start: forSh(plan.StartCmd), Ready: forSh(withoutSS(plan.ReadyCmd))}
	}
	return nil
}

// waitForPort matches what the SDKs' helper of that name writes.
var waitForPort = regexp.MustCompile(`\[ -n "\$\(ss -Htuln sport = :(\d{1,5})\)" \]`)

// withoutSS asks the kernel's tables instead, since E2B adds ss to every image and Paddock adds nothing.
func withoutSS(command string) string {
	return waitForPort.ReplaceAllStringFunc(command, func(check string) string {
		port, _ := strconv.Atoi(waitForPort.ReplaceAllString(check, "$1")) // these are digits
		inState := func(state, table string) string {
			return fmt.Sprintf(`grep -qsE ':%04X [0-9A-F:]+ %s ' /proc/net/%s /proc/net/%[3]s6`, port, state, table)
		}
		return "{ " + inState("0A", "tcp") + " || " + inState("07", "udp") + "; }"
	})
}

func forSh(command string) string {
	if command == "" {
		return ""
	}
	return strings.TrimSuffix(inBash, `"$0"`) + "'" + strings.ReplaceAll(command, "'", `'\''`) + "'"
}

func (p planStep) translate(user string) (step api.BuildStep, _ error) {
	arg := func(i int) string { return append(p.Args[:len(p.Args):len(p.Args)], "", "", "", "")[i] }
	most := map[string]int{"RUN": 2, "COPY": 4, "ENV": len(p.Args) &^ 1, "WORKDIR": 1, "USER": 1}
	kind := strings.ToUpper(p.Type)
	if _, known := most[kind]; !known {
		return step, notImplemented(fmt.Sprintf("steps of the type %.50q", p.Type))
	}
	if arg(0) == "" || len(p.Args) > most[kind] {
		return step, api.Errorf(api.Invalid, "%s has the wrong number of arguments", kind)
	}
	switch kind {
	case "RUN":
		step.Run, step.User = []string{"/bin/sh", "-c", inBash, arg(0)}, arg(1)
	case "COPY":
		step.Copy = &api.BuildCopy{Sources: []string{arg(0)}, Dest: arg(1), Owner: cmp.Or(arg(2), user), Mode: arg(3)}
	case "ENV":
		for step.Expand = true; len(p.Args) > 0; p.Args = p.Args[2:] {
			step.Env = append(step.Env, p.Args[0]+"="+p.Args[1])
		}
	case "WORKDIR":
		step.Workdir = arg(0)
	case "USER":
		step.User = arg(0)
	}
	return step, nil
}
