package untrusted

import (
	"net/http"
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

// landlords give anyone a name at some depth, which the list of public suffixes does not show from above.
var landlords = []string{
	"amazonaws.com", "aws", "azure.com", "windows.net", "googleapis.com", "googleusercontent.com", "run.app", "aliyuncs.com",
	"digitaloceanspaces.com", "linodeobjects.com", "oraclecloud.com", "cloudflarestorage.com", "sourceforge.net",
}

// staticFiles is a public suffix whose names are all GitHub's own.
const staticFiles = "githubusercontent.com"

func isWithin(name string, domains ...string) bool {
	return slices.ContainsFunc(domains, func(domain string) bool { return name == domain || strings.HasSuffix(name, "."+domain) })
}

func (in *inspection) checkNetwork(network api.Network) error {
	if network.ExposeKeys {
		in.faultf("--expose-keys: leave it out")
	}
	for _, text := range network.Allow {
		rules, source := []string{text}, "the rule "
		if name, isPreset := strings.CutPrefix(text, "@"); isPreset {
			preset, err := in.Preset(name)
			if err != nil {
				return err
			}
			in.checkVariables(api.Texts(preset.Env), network.Secrets)
			rules, source = preset.Rules, text+"'s rule "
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
		case in.mayHideCodeHost(rule.Prefix) && !onlyReads(rule):
			in.faultf("write access to an address that may be a code host's, through %s%q: name the host", source, rule)
		}
	}
	return nil
}

// isOpen reports whether a stranger could get an address or a name that the rule covers.
func (in *inspection) isOpen(rule policy.Rule) bool {
	switch {
	case rule.Prefix.IsValid():
		return !rule.Prefix.IsSingleIP() && !isPrivate(rule.Prefix)
	case rule.Wildcard && rule.Name != staticFiles:
		suffix, _ := publicsuffix.PublicSuffix("anyone." + rule.Name)
		return len(suffix) >= len(rule.Name) || isWithin(rule.Name, landlords...)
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
		return isWithin(rule.Name, host) || rule.Wildcard && isWithin(host, rule.Name)
	})
}

// mayHideCodeHost looks nothing up, since an answer need not last. Only a host of the user's own could have a private address.
func (in *inspection) mayHideCodeHost(prefix netip.Prefix) bool {
	return prefix.IsValid() && (!isPrivate(prefix) || slices.ContainsFunc(in.CodeHosts, func(host string) bool {
		_, notAddress := netip.ParseAddr(host)
		return notAddress != nil && !isWithin(host, knownCodeHosts...)
	}))
}

// onlyReads knows that git fetches with a POST.
func onlyReads(rule policy.Rule) bool {
	return rule.Method == http.MethodGet || rule.Method == http.MethodHead ||
		rule.Method == http.MethodPost && len(rule.Path) > 0 && rule.Path[len(rule.Path)-1] == "git-upload-pack"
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
