package untrusted

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// knownCodeHosts each stand for the names below them too.
var knownCodeHosts = []string{
	"github.com", "githubusercontent.com", "ghe.com", "gitlab.com", "bitbucket.org", "codeberg.org", "gitea.com", "gitee.com",
	"sr.ht", "dev.azure.com", "visualstudio.com", "googlesource.com", "sourceforge.net", "launchpad.net",
}

func (in *inspection) checkNetwork(network api.Network) error {
	if network.ExposeKeys {
		in.faultf("--expose-keys: leave it out")
	}
	for _, text := range network.Allow {
		rules, source := []string{text}, "the rule "
		if name, isPreset := strings.CutPrefix(text, "@"); isPreset {
			var err error
			if rules, err = in.Preset(name); err != nil {
				return err
			}
			source = text + "'s rule "
		}
		if err := in.checkRules(rules, source); err != nil {
			return err
		}
	}
	for _, grant := range network.Secrets {
		if err := in.checkRules(in.hostsOf(grant), "the secret "+grant.Name+", which opens all of "); err != nil {
			return err
		}
	}
	return nil
}

func (in *inspection) hostsOf(grant api.SecretGrant) []string {
	if grant.Inline != nil {
		return grant.Inline.Hosts
	}
	for _, secret := range in.Stored {
		if secret.Name == grant.Name {
			return secret.Hosts
		}
	}
	return nil // the daemon refuses a secret that it does not have
}

// checkRules gives no credit for rules that deny: a code host has more ways to write than anyone lists.
func (in *inspection) checkRules(texts []string, source string) error {
	for _, text := range texts {
		rule, err := policy.Parse(text)
		switch {
		case err != nil:
			return err
		case in.isOpen(rule):
			in.faultf("open egress, through %s%q: name each host", source, rule)
		case in.reachesCodeHost(rule) && !onlyReads(rule):
			in.faultf("write access to a code host, through %s%q: allow only GET there, as @github does, and post from another job", source, rule)
		}
	}
	return nil
}

// isOpen reports whether a stranger could get an address or a name that the rule covers.
func (in *inspection) isOpen(rule policy.Rule) bool {
	switch {
	case rule.Prefix.IsValid():
		return !rule.Prefix.IsSingleIP() && !isPrivate(rule.Prefix)
	case rule.Wildcard && !slices.Contains(knownCodeHosts, rule.Name):
		suffix, _ := publicsuffix.PublicSuffix("anyone." + rule.Name)
		return len(suffix) >= len(rule.Name)
	}
	return rule.Any
}

func isPrivate(prefix netip.Prefix) bool {
	return slices.ContainsFunc([]string{"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "127.0.0.0/8", "fc00::/7"}, func(text string) bool {
		private := netip.MustParsePrefix(text)
		return private.Contains(prefix.Addr()) && prefix.Bits() >= private.Bits()
	})
}

func (in *inspection) reachesCodeHost(rule policy.Rule) bool {
	return slices.ContainsFunc(slices.Concat(knownCodeHosts, in.CodeHosts), func(host string) bool {
		if address, err := netip.ParseAddr(host); err == nil {
			return rule.Prefix.Contains(address)
		}
		return rule.Name == host || strings.HasSuffix(rule.Name, "."+host) || rule.Wildcard && strings.HasSuffix(host, "."+rule.Name)
	})
}

// onlyReads knows that git fetches with a POST.
func onlyReads(rule policy.Rule) bool {
	return rule.Method == "GET" || rule.Method == "HEAD" ||
		rule.Method == "POST" && len(rule.Path) > 0 && rule.Path[len(rule.Path)-1] == "git-upload-pack"
}

// HostsOf returns the hosts in URLs, which may also be in git's form USER@HOST:PATH. It passes over local paths.
func HostsOf(addresses ...string) (hosts []string) {
	for _, address := range addresses {
		if before, _, found := strings.Cut(address, ":"); found && !strings.Contains(address, "://") {
			address = "ssh://" + before
		}
		parsed, err := url.Parse(address)
		if err != nil {
			continue
		}
		if name, ip, err := policy.ParseHost(parsed.Hostname()); err == nil && name != "" {
			hosts = append(hosts, name)
		} else if err == nil {
			hosts = append(hosts, ip.String())
		}
	}
	return hosts
}
