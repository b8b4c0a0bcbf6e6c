//go:build linux

package hosted

import (
	"context"
	"io"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/guest/guestclient"
	"github.com/paddock-sandbox/paddock/internal/guest/stream"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
	"github.com/paddock-sandbox/paddock/internal/netlog"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// guests is the part of a backend that works inside sandboxes.
type guests struct{ manager *sandbox.Manager }

// ask holds up a pause only until the agent first answers.
func ask[T any](ctx context.Context, g guests, id string, do func(*guestclient.Client) (T, error)) (none T, _ error) {
	agent, release, err := g.manager.RunningAgent(ctx, id)
	if err != nil {
		return none, err
	}
	defer release()
	return do(agent)
}

func (g guests) Exec(ctx context.Context, id string, command api.Command, streams client.Streams) (*api.Exit, error) {
	return stream.Run(ctx, transport{g.manager, id}, command, stream.Streams(streams))
}

func (g guests) Spawn(ctx context.Context, id string, command api.Command) (*api.Process, error) {
	return ask(ctx, g, id, func(agent *guestclient.Client) (*api.Process, error) { return agent.Start(ctx, command) })
}

func (g guests) ReadTar(ctx context.Context, id string, request api.ArchiveRequest) (io.ReadCloser, error) {
	return ask(ctx, g, id, func(agent *guestclient.Client) (io.ReadCloser, error) { return agent.ReadTar(ctx, request) })
}

func (g guests) WriteTar(ctx context.Context, id string, request api.ArchiveRequest, archive io.Reader) (api.CopyResult, error) {
	return ask(ctx, g, id, func(agent *guestclient.Client) (api.CopyResult, error) { return agent.WriteTar(ctx, request, archive) })
}

func (g guests) Blocked(_ context.Context, id string, since time.Time) ([]api.NetBlocked, error) {
	g.manager.FlushNetLog(id)
	summary, err := netlog.Summarize(netlog.NewReader(netlog.Dir(g.manager.Dirs.Data), id, api.NetLogQuery{Since: since, Verdict: api.NetDeny}))
	return summary.Blocked, err
}

// transport finds the agent anew for each attachment, so that a command outlasts a pause.
type transport struct {
	manager *sandbox.Manager
	id      string
}

func (t transport) Start(ctx context.Context, command api.Command, retry bool) (*wire.Conn, api.Attachment, error) {
	agent, release, err := t.manager.RunningAgent(ctx, t.id)
	if err != nil {
		return nil, api.Attachment{}, err
	}
	defer release()
	return agent.Transport().Start(ctx, command, retry)
}

func (t transport) Attach(ctx context.Context, process string, request api.AttachRequest) (*wire.Conn, api.Attachment, error) {
	reach := t.manager.RunningAgent
	if request.NoWake {
		reach = t.manager.AwakeAgent
	}
	agent, release, err := reach(ctx, t.id)
	if err != nil {
		return nil, api.Attachment{}, err
	}
	defer release()
	return agent.Transport().Attach(ctx, process, request)
}
