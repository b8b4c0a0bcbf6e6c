package cli

import (
	"context"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/termsafe"
)

// checkTiers believes that a tier is available only once a command has run on it.
func (e *examination) checkTiers(ctx context.Context) {
	progress := e.startProgress("Trying each isolation tier")
	defer progress.done()
	tiers, err := e.client.Tiers(ctx)
	if err != nil {
		e.passed("tiers", "", err)
		return
	}
	for _, tier := range tiers {
		if tried := e.sandbox != nil && e.sandbox.Isolation == tier.Name; tier.Available && !tried {
			if err := e.tryTier(ctx, tier.Name); err != nil {
				failure := api.AsError(err)
				tier = api.Tier{Name: tier.Name, Problem: failure.Message, Fix: failure.Hint}
			}
		}
		e.tiers = append(e.tiers, tier)
	}
}

func (e *examination) tryTier(ctx context.Context, name string) error {
	sandbox, err := e.client.Create(ctx, api.CreateRequest{Isolation: name})
	if err != nil {
		return err
	}
	defer func() { _ = e.client.Remove(context.WithoutCancel(ctx), sandbox.ID, true) }() // `ls` shows one that stays
	_, err = (&examination{app: e.app, sandbox: sandbox}).probe(ctx, "true")
	return err
}

func (a *app) printTiers(tiers []api.Tier) error {
	if len(tiers) == 0 {
		return nil
	}
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\nTIER\tRUNS\t%s\n", strings.ToUpper(strings.Join(api.Capabilities, "\t")))
	var remarks []string
	remark := func(about, why, fix string) {
		remarks = append(remarks, termsafe.Block(strings.TrimSpace(fmt.Sprintf("%s: %s\n    %s", about, why, fix))))
	}
	for _, tier := range tiers {
		row := []string{tier.Name, yesOrNo(tier.Available)}
		if !tier.Available {
			remark(tier.Name, tier.Problem, tier.Fix)
		} else if tier.Note != "" {
			remark(tier.Name, tier.Note, "")
		}
		for _, name := range api.Capabilities {
			if !tier.Available {
				row = append(row, "-")
				continue
			}
			capability := tier.Capability(name)
			if row = append(row, yesOrNo(capability.Has)); !capability.Has && capability.Why != "" {
				remark(tier.Name+", "+name, capability.Why, capability.Fix)
			}
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	if err := table.Flush(); err != nil || len(remarks) == 0 {
		return err
	}
	_, err := fmt.Fprintf(a.stdout, "\n%s\n", strings.Join(remarks, "\n"))
	return err
}

func yesOrNo(so bool) string {
	if so {
		return "yes"
	}
	return "no"
}
