//go:build linux

// Package guest is the agent: the first process of a sandbox, which starts every
// command and moves files for the host. Package wire has its protocol.
//
// Lock order: Agent.mu, process.mu, then the reaper's or a tree's own.
package guest

import (
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

const (
	requestTimeout = 30 * time.Second
	lingerTimeout  = 5 * time.Second
	acceptPause    = 50 * time.Millisecond
	// defaultOrphanGrace is how long a command waits for its caller to come back.
	defaultOrphanGrace = 30 * time.Second
)

// Agent serves one sandbox.
type Agent struct {
	// configMu guards config, and is held for nothing else.
	configMu sync.Mutex
	config   wire.Config
	// isInit is set inside a sandbox, where every process is the agent's to end.
	// Otherwise it touches only its own children, and runs them as itself.
	isInit      bool
	orphanGrace time.Duration
	reaper      *reaper
	cgroups     *cgroups    // nil if there are none
	hostKernel  *hostKernel // nil if the guest has a kernel of its own
	watchers    watchers

	mu        sync.Mutex
	processes []*process // oldest first
	stopping  bool
}

// New returns an agent that runs commands as children of this process, with no
// isolation. It is for tests.
func New(config wire.Config) *Agent {
	return &Agent{config: config, orphanGrace: defaultOrphanGrace, reaper: &reaper{}}
}

// Main runs the agent as a sandbox's first process. It returns only on failure.
func Main() error { return MainWithin(0) }

// MainWithin is Main, for a kernel that is to keep all commands within so much memory.
func MainWithin(memoryBytes int64) error {
	if os.Getpid() != 1 {
		return errors.New("this program is started by Paddock, inside a sandbox")
	}
	var config wire.Config
	if err := json.NewDecoder(os.Stdin).Decode(&config); err != nil {
		return fmt.Errorf("reading the configuration: %w", err)
	}
	// The token is not to be read back through /proc/1/fd.
	if null, err := os.Open(os.DevNull); err == nil {
		_ = syscall.Dup3(int(null.Fd()), 0, 0)
		_ = null.Close()
	}
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{Port: wire.Port})
	if err != nil {
		return err
	}
	log.SetFlags(0)
	syscall.Umask(0o022)
	debug.SetGCPercent(50)
	dropSignals()

	a := New(config)
	a.isInit, a.reaper = true, newInitReaper()
	if os.Getenv(wire.HostKernelVariable) != "" {
		a.hostKernel = newHostKernel(config.MaxProcesses)
	} else if a.cgroups, err = openCgroups(config.MaxProcesses); err != nil {
		log.Printf("commands get no cgroups: %v", err)
	} else if memoryBytes > 0 {
		if err := a.cgroups.limitMemory(memoryBytes); err != nil {
			return err
		}
	}
	return a.Serve(listener)
}

// dropSignals catches what would end a Go program. Ignoring the signals instead
// would pass that on to every command.
func dropSignals() {
	signal.Notify(make(chan os.Signal, 1),
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGILL, syscall.SIGTRAP, syscall.SIGABRT,
		syscall.SIGBUS, syscall.SIGFPE, syscall.SIGSEGV, syscall.SIGPIPE, syscall.SIGTERM, syscall.SIGSTKFLT,
		syscall.SIGSYS, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU)
}

// Serve answers calls until the listener is closed.
func (a *Agent) Serve(listener net.Listener) error {
	gateway, err := netip.ParseAddr(a.currentConfig().Gateway)
	if err != nil || a.currentConfig().Token == "" {
		return errors.New("the configuration needs a token and a gateway address")
	}
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return err
		}
		if err != nil {
			time.Sleep(acceptPause) // out of descriptors or memory, for now
			continue
		}
		if peer, ok := conn.RemoteAddr().(*net.TCPAddr); !ok || peer.AddrPort().Addr().Unmap() != gateway {
			_ = conn.Close()
			continue
		}
		go a.serveCall(conn)
	}
}

func (a *Agent) serveCall(raw net.Conn) {
	conn := wire.NewConn(raw)
	defer conn.Close()
	_ = raw.SetReadDeadline(time.Now().Add(requestTimeout))
	request, err := a.readRequest(conn)
	if err == nil {
		_ = raw.SetReadDeadline(time.Time{})
		err = a.dispatch(conn, request)
	}
	if err != nil {
		_ = conn.SendJSON(wire.TypeError, api.AsError(err))
		// Closing on unread data resets the connection, which could lose the error.
		_ = raw.SetReadDeadline(time.Now().Add(lingerTimeout))
		_, _ = io.Copy(io.Discard, raw)
	}
}

func (a *Agent) readRequest(conn *wire.Conn) (request wire.Request, err error) {
	frame, err := conn.Receive()
	if err != nil {
		return request, err
	}
	if frame.Type != wire.TypeRequest {
		return request, frame.Unexpected()
	}
	if err := frame.Decode(&request); err != nil {
		return request, err
	}
	if subtle.ConstantTimeCompare([]byte(request.Token), []byte(a.currentConfig().Token)) != 1 {
		return request, api.Errorf(api.Denied, "the sandbox's agent refused the token")
	}
	if request.Version > wire.Version {
		return request, tooOld()
	}
	return request, nil
}

func tooOld() error {
	return api.Errorf(api.Unsupported, "the sandbox was started by an older Paddock; stop and start it")
}

func (a *Agent) dispatch(conn *wire.Conn, request wire.Request) error {
	reply := func(value any, err error) error {
		if err != nil {
			return err
		}
		return conn.SendJSON(wire.TypeReply, value)
	}
	switch op := request.Op; {
	case op == wire.OpHello:
		return reply(wire.Hello{Version: wire.Version, Cgroups: a.cgroups != nil}, nil)
	case op == wire.OpConfigure && request.Configure != nil:
		return reply(nil, a.configure(*request.Configure))
	case op == wire.OpShutdown:
		a.shutdown()
		return reply(nil, nil)
	case op == wire.OpKillLargest:
		return reply(a.killLargest(request.Reason))
	case op == wire.OpList:
		return reply(a.list(), nil)
	case op == wire.OpPorts:
		return reply(listeningPorts(), nil)
	case op == wire.OpDial:
		return dial(conn, request.Port)
	case op == wire.OpReadTar && request.Archive != nil:
		return a.readTar(conn, *request.Archive)
	case op == wire.OpWriteTar && request.Archive != nil:
		return a.writeTar(conn, *request.Archive)
	case op == wire.OpStart && request.Command != nil:
		p, err := a.start(*request.Command)
		if err != nil {
			return err
		}
		if request.Attach != nil {
			return p.attach(conn, *request.Attach)
		}
		return reply(p.describe(), nil)
	case op == wire.OpAttach && request.Attach != nil, op == wire.OpSignal, op == wire.OpKill:
		return a.dispatchToProcess(conn, request)
	default:
		return a.dispatchShared(conn, request)
	}
}

func (a *Agent) dispatchToProcess(conn *wire.Conn, request wire.Request) error {
	p, err := a.find(request.Process)
	if err != nil {
		return err
	}
	switch request.Op {
	case wire.OpSignal:
		if err := p.signal(request.Signal); err != nil {
			return err
		}
		return conn.SendJSON(wire.TypeReply, nil)
	case wire.OpKill:
		p.terminate("", killGrace)
		p.awaitExit(killGrace)
		return conn.SendJSON(wire.TypeReply, p.describe())
	default:
		return p.attach(conn, *request.Attach)
	}
}
