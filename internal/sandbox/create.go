//go:build linux

package sandbox

import (
	"cmp"
	"context"
	"errors"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/audit"
)

const hostImage = "host"

// Create starts a new sandbox. If it fails, or ctx ends first, nothing is left.
func (m *Manager) Create(ctx context.Context, request api.CreateRequest) (api.Sandbox, error) {
	if s, done, err := m.useSnapshot(request.Image); err == nil {
		defer done()
		plan, err := m.planFromSnapshot(request, s)
		if err != nil {
			return api.Sandbox{}, err
		}
		return m.createFrom(ctx, request.Name, plan, s)
	}
	plan, err := m.planRequest(request)
	if err == nil {
		plan.ImageName = cmp.Or(request.Image, hostImage)
		plan.Image, err = m.rootOf(ctx, plan.ImageName, request.HostTools)
	}
	if err != nil {
		return api.Sandbox{}, err
	}
	return m.createFromImage(ctx, request, plan)
}

// createFrom starts the sandbox that plan describes, with the files and memory of s if that is set.
func (m *Manager) createFrom(ctx context.Context, name string, plan record, s *snapshot) (api.Sandbox, error) {
	if err := m.checkTier(plan); err != nil {
		return api.Sandbox{}, err
	}
	m.noteClosedGit(ctx, plan)
	plan.Tenancy = tenancyOf(ctx, plan)
	if err := m.checkTeamTier(plan); err != nil {
		return api.Sandbox{}, err
	}
	plan.State, plan.Created = api.Starting, false
	if err := m.settleNetwork(ctx, &plan, s.grants()); err != nil {
		return api.Sandbox{}, err
	}
	defer m.releaseSecrets(plan.Network.Secrets) // unless the sandbox has come to hold them
	b, err := m.newcomer(name, plan, s == nil && plan.setup == nil)
	defer b.op.unlock()
	if err != nil {
		return api.Sandbox{}, err
	}
	if s != nil {
		if err = m.commit(ctx, b, plan); err == nil {
			err = m.populate(b, s)
		}
	}
	if err == nil {
		err = m.firstBoot(ctx, b, s)
	}
	if err == nil {
		err = ctx.Err() // a caller that has gone would never learn the id
	}
	if err != nil {
		return api.Sandbox{}, errors.Join(err, m.destroy(ctx, b))
	}
	audit.Subject(ctx, b.id)
	return b.describe(), nil
}

// planRequest checks a request, and settles everything about the sandbox but its image and its run.
func (m *Manager) planRequest(request api.CreateRequest) (record, error) {
	r := record{
		Isolation: cmp.Or(request.Isolation, m.DefaultTier()), Asked: request.Limits, Env: request.Env, Workspace: request.Workspace,
		IdleMS: cmp.Or(request.IdleMS, api.DefaultIdleMS), OnTimeout: cmp.Or(request.OnTimeout, api.OnTimeoutKill), Network: request.Network,
	}
	if _, err := m.availableTier(r.Isolation); err != nil {
		return r, err
	}
	if err := cmp.Or(checkName(request.Name), checkEnv(request.Env), checkWorkspace(request.Workspace), checkLifetime(request)); err != nil {
		return r, err
	}
	r.CodingAgent, r.setup, r.Tenancy.Labels = request.Agent, request.Setup, request.Labels
	if err := cmp.Or(checkLabels(request.Labels), checkAgent(request.Agent), checkSetup(request.Setup)); err != nil {
		return r, err
	}
	var err error
	if r.Shares, err = resolveShares(request.Shares, m.Dirs); err != nil {
		return r, err
	}
	if r.Volumes, err = m.resolveVolumes(request); err != nil {
		return r, err
	}
	r.Limits, r.Enforcement, err = m.planLimits(r)
	return r, err
}
