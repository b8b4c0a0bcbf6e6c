package meter

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

// ErrSpent marks the refusal of a team, which no retry helps.
var ErrSpent = errors.New("spent this month's budget")

// Teams is what budgets are kept with.
type Teams struct {
	List func() []api.Team
	// Hold pauses what a team has running, and must not wait for that.
	Hold func(team string)
}

type budgets struct {
	teams Teams
	// summing is held while the store is asked, so that the latest answer stands.
	summing sync.Mutex
	latest  atomic.Pointer[[]api.Budget]
}

// CheckBudget refuses a budget that could never be reached.
func (m *Meter) CheckBudget(amount float64) error {
	switch {
	case amount < 0 || math.IsNaN(amount) || math.IsInf(amount, 0):
		return api.Errorf(api.Invalid, "a budget of %g is out of range", amount).WithHint("Give an amount such as 50, or 0 for none.")
	case amount > 0 && m.rates == Rates{}:
		return api.Errorf(api.Conflict, "a budget needs rates, and the daemon has none").
			WithHint("Add one to daemon.toml, such as rate-cpu-hour = 0.04, and restart the daemon.")
	}
	return nil
}

// KeepBudgets sums this month's stored charges, and holds each team that has spent its budget.
// If the store fails, what was known before stands.
func (m *Meter) KeepBudgets(ctx context.Context) {
	b := &m.budgets
	b.summing.Lock()
	defer b.summing.Unlock()
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	now := m.now().UTC()
	var all []api.Budget
	for _, team := range b.teams.List() {
		if team.Budget == 0 {
			continue
		}
		spent, err := m.store.Charged(ctx, team.Name, time.Date(now.Year(), now.Month(), 1, 0, 0, 0, 0, time.UTC))
		if err != nil {
			warn("summing a team's charges", err)
			spent = m.budgetOf(team.Name).Spent
		}
		all = append(all, api.Budget{Team: team.Name, Amount: team.Budget, Spent: spent, Exhausted: spent >= team.Budget})
	}
	b.latest.Store(&all)
	for _, budget := range all {
		if budget.Exhausted {
			b.teams.Hold(budget.Team)
		}
	}
}

func (m *Meter) allBudgets() []api.Budget {
	if latest := m.budgets.latest.Load(); latest != nil {
		return *latest
	}
	return nil
}

func (m *Meter) budgetOf(team string) api.Budget {
	all := m.allBudgets()
	if i := slices.IndexFunc(all, func(b api.Budget) bool { return b.Team == team }); i >= 0 {
		return all[i]
	}
	return api.Budget{}
}

// Allow fails for a team that has spent its budget.
func (m *Meter) Allow(team string) error {
	if budget := m.budgetOf(team); budget.Exhausted {
		return api.Errorf(api.Exhausted, "team %s has %w of %g", team, ErrSpent, budget.Amount).
			WithHint("Its sandboxes are kept. They can run next month, or once the operator has run `paddock team set %s --budget MORE`.", team)
	}
	return nil
}
