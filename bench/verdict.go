//go:build linux

package main

import (
	"errors"
	"fmt"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// verdictRepeats times the five questions makes 10,000 verdicts a round.
const verdictRepeats = 2000

func init() { register("verdict", measureVerdicts) }

func measureVerdicts(l *lab) ([]result, error) {
	few, err := policyOf(10)
	if err != nil {
		return nil, err
	}
	many, err := policyOf(10_000)
	if err != nil {
		return nil, err
	}
	var ours, theirs samples
	err = repeat(l.rounds,
		func() error { return ours.timed(func() error { return askVerdicts(many) }) },
		func() error { return theirs.timed(func() error { return askVerdicts(few) }) },
	)
	return whole(err, result{name: "10,000 verdicts among 10,000 rules", unit: "ms", ours: ours, peerName: "among 10", peer: theirs, maxRatio: 2})
}

// policyOf mixes names, wildcards, CIDRs, paths and denials evenly.
func policyOf(rules int) (*policy.Policy, error) {
	var network api.Network
	for i := range rules / 5 {
		network.Allow = append(network.Allow, fmt.Sprintf("host%d.example", i), fmt.Sprintf("*.zone%d.example", i),
			fmt.Sprintf("11.%d.%d.0/24", i/256, i%256), fmt.Sprintf("GET api.example/v1/item%d", i))
		network.Deny = append(network.Deny, fmt.Sprintf("bad.zone%d.example", i))
	}
	return policy.New(network)
}

func askVerdicts(p *policy.Policy) error {
	request := policy.Request{Method: "GET", Target: "/v1/item1/detail"}
	for range verdictRepeats {
		if !p.Connect(policy.To("host1.example", 443)).Allow || !p.Connect(policy.To("a.zone1.example", 443)).Allow ||
			!p.Connect(policy.To("11.0.1.7", 443)).Allow || p.Connect(policy.To("unlisted.example", 443)).Allow ||
			!p.Request(policy.To("api.example", 443), request).Allow {
			return errors.New("a verdict is wrong")
		}
	}
	return nil
}
