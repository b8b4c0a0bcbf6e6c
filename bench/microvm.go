//go:build linux

package main

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
)

func init() { register("microvm", measureMicroVM) }

// measureMicroVM times from the request to the end of a first command. For a cold
// boot it takes the blank machine away, so that boot includes the saving of a new one.
func measureMicroVM(l *lab) ([]result, error) {
	p, err := l.newPaddock("PADDOCK_MICROVM_EMULATION=true")
	if err != nil {
		return nil, err
	}
	if _, err := p.cli("microvm", "prepare"); err != nil {
		return nil, err
	}
	tier, err := p.client.Tier(l.ctx, api.MicroVMTier)
	if err != nil {
		return nil, err
	}
	how, _, _ := strings.Cut(cmp.Or(tier.Note, "KVM"), ",")
	var id string
	create := func(times *samples, image string) error {
		request := api.CreateRequest{Isolation: api.MicroVMTier, Image: image, Limits: api.Limits{MemoryBytes: 1 << 30}}
		return times.timed(func() (err error) {
			if id, err = p.createWith(request); err != nil {
				return err
			}
			return p.runTrue(id)
		})
	}
	if err := create(new(samples), ""); err != nil {
		return nil, err
	}
	if _, err := p.cli("snapshot", id, "saved"); err != nil {
		return nil, err
	}
	template := result{name: "microvm (" + how + "), create from a saved template", unit: "ms", peerName: "its cold boot", maxRatio: 0.1}
	fresh := result{name: "microvm (" + how + "), create from an image", unit: "ms", peerName: template.peerName}
	err = repeat(l.slowRounds(),
		p.removeAll, p.dropBlankMachines, func() error { return create(&template.peer, "") },
		p.removeAll, func() error { return create(&fresh.ours, "") },
		p.removeAll, func() error { return create(&template.ours, "saved") },
	)
	fresh.peer = template.peer
	return whole(err, template, fresh)
}

func (p *paddock) dropBlankMachines() error {
	blanks, err := filepath.Glob(filepath.Join(p.home, api.MicroVMTier, "cache", "*.blank"))
	for _, blank := range blanks {
		err = cmp.Or(err, os.Remove(blank))
	}
	return err
}
