//go:build linux

package vercel

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/adapter"
	"github.com/paddock-sandbox/paddock/internal/e2b"
)

type policy struct {
	Mode string
	// Allow is a list of domains, or rules by domain.
	Allow   json.RawMessage
	Subnets struct{ Allow, Deny []string }
}

type rule struct {
	Transform []struct{ Headers map[string]string }
	// These are read only to be refused.
	Match, ForwardURL, Response json.RawMessage
}

func (p *policy) rules() (map[string][]rule, error) {
	byDomain := map[string][]rule{}
	var domains []string
	if p.Allow != nil && json.Unmarshal(p.Allow, &domains) != nil {
		decoder := json.NewDecoder(bytes.NewReader(p.Allow))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&byDomain); err != nil {
			return nil, api.Errorf(api.Invalid, "allow is a list of domains, or rules by domain: %.200s", err.Error())
		}
	}
	for _, domain := range domains {
		byDomain[domain] = nil
	}
	return byDomain, nil
}

// translate also gives the policy as the SDK is shown it, without the values of headers.
func (p *policy) translate() (reach e2b.Reach, shown object, _ error) {
	switch {
	case p == nil:
		return reach, nil, nil
	case p.Mode == "":
		return p.custom()
	case p.Mode != "allow-all" && p.Mode != "deny-all" || p.Allow != nil || p.Subnets.Allow != nil || p.Subnets.Deny != nil:
		return reach, nil, api.Errorf(api.Invalid, "a network policy is allow-all, deny-all, or has allow and subnets")
	}
	return e2b.Reach{Open: new(p.Mode == "allow-all")}, object{"mode": p.Mode}, nil
}

func (p *policy) custom() (reach e2b.Reach, shown object, _ error) {
	byDomain, err := p.rules()
	if err != nil {
		return reach, nil, err
	}
	reach = e2b.Reach{Open: new(false), Allow: slices.Clone(p.Subnets.Allow), Deny: p.Subnets.Deny, Headers: map[string]map[string]string{}}
	domains, injected := slices.Sorted(maps.Keys(byDomain)), []object{}
	for _, domain := range domains {
		headers, err := headersOf(byDomain[domain])
		if err != nil {
			return reach, nil, err
		}
		if len(headers) > 0 {
			reach.Headers[domain] = headers
			injected = append(injected, object{"domain": domain, "headerNames": slices.Sorted(maps.Keys(headers))})
		}
		if domain == "*" {
			domain = "0.0.0.0/0"
		}
		reach.Allow = append(reach.Allow, domain)
	}
	shown = object{"mode": "custom", "injectionRules": injected}
	for name, entries := range map[string][]string{"allowedDomains": domains, "allowedCIDRs": p.Subnets.Allow, "deniedCIDRs": p.Subnets.Deny} {
		if len(entries) > 0 {
			shown[name] = entries
		}
	}
	return reach, shown, nil
}

func headersOf(rules []rule) (map[string]string, error) {
	headers := map[string]string{}
	for _, r := range rules {
		switch {
		case r.ForwardURL != nil:
			return nil, adapter.Refuse("forwardURL in a network rule")
		case r.Response != nil:
			return nil, adapter.Refuse("response in a network rule")
		case r.Match != nil:
			return nil, adapter.Refuse("match in a network rule")
		}
		for _, transform := range r.Transform {
			maps.Copy(headers, transform.Headers)
		}
	}
	return headers, nil
}

func applyPolicy(c *call, asked *policy) error {
	reach, shown, err := asked.translate()
	if err != nil {
		return err
	}
	kept := adapter.Notes[notes](c.Box)
	kept.Policy = shown
	return c.Control.SetReach(c, c.Box, reach, adapter.Encode(kept))
}

func setPolicy(c *call) (any, error) {
	var asked policy
	if err := c.Read(&asked); err != nil {
		return nil, err
	}
	return reloaded(c, applyPolicy(c, &asked))
}
