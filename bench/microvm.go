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

// measureMicroVM takes the blank machine away for a cold boot, which so includes the saving of a new one.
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
	// create gives the times at which the sandbox exists, and at which a first command has ended in it.
	var id string
	create := func(image string, created, ran *samples) func() error {
		request := api.CreateRequest{Isolation: api.MicroVMTier, Image: image, Limits: api.Limits{MemoryBytes: 1 << 30}}
		return func() error {
			return ran.timed(func() error {
				if err := created.timed(func() (err error) { id, err = p.createWith(request); return err }); err != nil {
					return err
				}
				return p.runTrue(id)
			})
		}
	}
	if err := create("", new(samples), new(samples))(); err != nil {
		return nil, err
	}
	if _, err := p.cli("snapshot", id, "saved"); err != nil {
		return nil, err
	}
	row := func(what string) result {
		return result{name: "microvm (" + how + "), " + what, unit: "ms", peerName: "its cold boot"}
	}
	saved, savedRan, fresh := row("create from a saved template"), row("the same, to the end of a command"), row("create from an image")
	err = repeat(l.slowRounds(),
		p.removeAll, p.dropBlankMachines, create("", &saved.peer, &savedRan.peer),
		p.removeAll, create("", &fresh.ours, new(samples)),
		p.removeAll, create("saved", &saved.ours, &savedRan.ours),
	)
	saved.maxRatio, fresh.peer = 0.1, saved.peer
	return whole(err, saved, savedRan, fresh)
}

func (p *paddock) dropBlankMachines() error {
	blanks, err := filepath.Glob(filepath.Join(p.home, api.MicroVMTier, "cache", "*.blank"))
	for _, blank := range blanks {
		err = cmp.Or(err, os.Remove(blank))
	}
	return err
}
