package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

// acceptPause is the wait after a failure to accept, as when descriptors run out.
const acceptPause = 100 * time.Millisecond

// forward is one forwarded port, as `port --json` prints it.
type forward struct {
	Address   string `json:"address"`
	LocalPort int    `json:"local_port"`
	Port      int    `json:"port"`

	listener *net.TCPListener
}

func (a *app) portCommand() *cobra.Command {
	var address string
	cmd := &cobra.Command{
		Use:        "port [flags] ID [LOCAL:]PORT...",
		SuggestFor: []string{"forward", "port-forward", "expose", "publish"},
		Short:      "Reach a server in a sandbox from this machine",
		Long: `Listen on this machine, and pass each connection to a TCP port in a sandbox, until
Ctrl-C. The server may be bound to the sandbox's loopback. LOCAL is the port to listen
on: the same as PORT by default, and any free one if it is 0.

A connection wakes a paused sandbox, and keeps it from going idle while it is open.`,
		Example: `  paddock port dev 3000              # then open http://localhost:3000
  paddock port dev 8080:80 0:5432
  paddock port --address 0.0.0.0 dev 3000   # for other machines too`,
		Args: cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			host, err := netip.ParseAddr(strings.Replace(address, "localhost", "127.0.0.1", 1))
			if err != nil {
				return badUsage{api.Errorf(api.Invalid, "--address must be an IP address of this machine, not %q", address)}
			}
			forwards := make([]forward, len(args)-1)
			for i, text := range args[1:] {
				if forwards[i], err = parseForward(text); err != nil {
					return badUsage{err}
				}
			}
			return a.forwardPorts(cmd.Context(), args[0], host, forwards)
		},
	}
	cmd.Flags().StringVar(&address, "address", "127.0.0.1", "listen on this IP `address`")
	return cmd
}

func parseForward(text string) (forward, error) {
	localText, portText, hasLocal := strings.Cut(text, ":")
	if !hasLocal {
		portText = localText
	}
	local, localErr := strconv.ParseUint(localText, 10, 16)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if localErr != nil || portErr != nil {
		return forward{}, api.Errorf(api.Invalid, "%q is not PORT or LOCAL:PORT, with numbers up to 65535", text)
	}
	return forward{LocalPort: int(local), Port: int(port)}, wire.CheckPort(int(port))
}

func (f *forward) listen(host netip.Addr) (err error) {
	network := "tcp6"
	if host.Is4() {
		network = "tcp4"
	}
	if f.listener, err = net.ListenTCP(network, net.TCPAddrFromAddrPort(netip.AddrPortFrom(host, uint16(f.LocalPort)))); err != nil {
		return api.Errorf(api.Conflict, "%w", err).WithHint("Choose another local port, or let 0:%d pick a free one.", f.Port)
	}
	f.Address, f.LocalPort = f.listener.Addr().String(), f.listener.Addr().(*net.TCPAddr).Port
	return nil
}

func (a *app) forwardPorts(ctx context.Context, ref string, host netip.Addr, forwards []forward) error {
	sandbox, err := a.client.Inspect(ctx, ref)
	if err != nil {
		return err
	}
	for i := range forwards {
		if err := forwards[i].listen(host); err != nil {
			return err
		}
		defer forwards[i].listener.Close()
	}
	ctx, stopCatching := catchInterrupt(ctx)
	if err := a.printForwards(sandbox, forwards); err != nil {
		return errors.Join(err, stopCatching())
	}
	if !host.IsLoopback() {
		a.sayf("anyone who can reach this machine at %s can now reach these ports of the sandbox", host)
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	for _, f := range forwards {
		go a.serveForward(ctx, sandbox.ID, f, fail) // by id: the name could pass to another sandbox
	}
	<-ctx.Done()
	if stopCatching() != nil {
		return nil // a signal is the ordinary way to end
	}
	return context.Cause(ctx)
}

func (a *app) printForwards(sandbox *api.Sandbox, forwards []forward) error {
	if a.json {
		return a.printJSON(forwards)
	}
	for _, f := range forwards {
		if _, err := fmt.Fprintf(a.stdout, "%s -> %s:%d\n", f.Address, nameOrID(sandbox), f.Port); err != nil {
			return err
		}
	}
	a.sayf("forwarding until Ctrl-C")
	return nil
}

func (a *app) serveForward(ctx context.Context, id string, f forward, fail func(error)) {
	for ctx.Err() == nil {
		caller, err := f.listener.AcceptTCP()
		if err != nil {
			time.Sleep(acceptPause)
			continue
		}
		go func() {
			defer caller.Close()
			err := a.passConnection(ctx, caller, id, f.Port)
			if err == nil || ctx.Err() != nil {
				return
			}
			if _, lookup := a.client.Inspect(ctx, id); api.IsKind(lookup, api.NotFound) {
				fail(api.Errorf(api.NotFound, "sandbox %s has been removed", id))
			} else {
				a.report(err)
			}
		}()
	}
}

// passConnection fails only if there is no connection to pass. A caller whose answer
// is missing or cut short gets a reset, so that it cannot take it for a whole one.
func (a *app) passConnection(ctx context.Context, caller *net.TCPConn, id string, port int) error {
	inside, err := a.client.Dial(ctx, id, port)
	if err == nil {
		defer inside.Close()
	}
	if err != nil || wire.Join(caller, inside) != nil {
		_ = caller.SetLinger(0)
	}
	return err
}
