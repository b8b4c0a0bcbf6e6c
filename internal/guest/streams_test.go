//go:build linux

package guest

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/guestclient"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

func seeded(seed byte) io.Reader { return rand.NewChaCha8([32]byte{seed}) }

// brittleConn breaks, in the middle of a frame, once its budget of bytes is spent.
type brittleConn struct {
	net.Conn
	budget atomic.Int64
}

func (c *brittleConn) spend(size int) int {
	left := c.budget.Add(-int64(size))
	return max(0, size+int(min(0, left)))
}

func (c *brittleConn) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	if allowed := c.spend(n); allowed < n {
		c.Close()
		return allowed, io.ErrClosedPipe
	}
	return n, err
}

func (c *brittleConn) Write(data []byte) (int, error) {
	allowed := c.spend(len(data))
	n, err := c.Conn.Write(data[:allowed])
	if allowed < len(data) {
		c.Close()
		return n, io.ErrClosedPipe
	}
	return n, err
}

func TestStreamsSurviveBrokenConnections(t *testing.T) {
	r, random, connections := newRig(t), rand.New(rand.NewPCG(1, 2)), 0
	client := guestclient.New(func(ctx context.Context) (net.Conn, error) {
		conn, err := r.dial(ctx)
		brittle := &brittleConn{Conn: conn}
		brittle.budget.Store(2000 + random.Int64N(1_500_000))
		connections++
		return brittle, err
	}, testToken)
	input, _ := io.ReadAll(io.LimitReader(seeded(2), 6<<20))
	var stdout, stderr bytes.Buffer
	exit, err := client.Run(t.Context(), script(`tee /dev/stderr; exit 7`),
		guestclient.Streams{Stdin: bytes.NewReader(input), Stdout: &stdout, Stderr: &stderr})
	must(t, err)
	if exit.Status != 7 || !bytes.Equal(stdout.Bytes(), input) || !bytes.Equal(stderr.Bytes(), input) || connections < 10 {
		t.Errorf("exit %+v; %d and %d of %d bytes, over %d connections", exit, stdout.Len(), stderr.Len(), len(input), connections)
	}
}

type countingReader struct {
	io.Reader
	count atomic.Int64
}

func (r *countingReader) Read(into []byte) (int, error) {
	n, err := r.Reader.Read(into)
	r.count.Add(int64(n))
	return n, err
}

func TestSignalOvertakesFullStreams(t *testing.T) {
	r, signals := newRig(t), make(chan string)
	input := &countingReader{Reader: seeded(3)}
	unread, stdout := io.Pipe()
	ended := make(chan *api.Exit)
	go func() {
		exit, _ := r.Run(t.Context(), script(`echo $$ >pid; exec cat`), guestclient.Streams{Stdin: input, Stdout: stdout, Signals: signals})
		ended <- exit
	}()
	pid := r.awaitPID("pid")
	await(t, "the windows to fill", func() bool { return input.count.Load() > wire.InputWindow-wire.ChunkSize })
	signals <- "TERM"
	await(t, "the command to end", func() bool { return !isAlive(pid) })
	if taken := input.count.Load(); taken > 2*(wire.OutputWindow+wire.InputWindow) {
		t.Errorf("%d bytes of input were taken while no output was read", taken)
	}
	unread.Close()
	if exit := <-ended; exit == nil || exit.Signal != "TERM" {
		t.Errorf("got %+v", exit)
	}
}

func TestClosedStdoutIsABrokenPipe(t *testing.T) {
	reader, stdout := io.Pipe()
	reader.Close()
	exit, err := newRig(t).Run(t.Context(), api.Command{Argv: []api.Text{"yes"}}, guestclient.Streams{Stdout: stdout})
	if err != nil || exit.Status != 141 {
		t.Errorf("got %+v, %v", exit, err)
	}
}

func TestDetachedOutputSaysWhatItDropped(t *testing.T) {
	r := newRig(t)
	process, err := r.Start(t.Context(), script(`head -c 3000000 /dev/zero; printf end`))
	must(t, err)
	for range 2 { // while it runs, and afterwards
		var kept bytes.Buffer
		var dropped int64
		_, err := r.Attach(t.Context(), process.ID, api.AttachRequest{Mode: api.Follow},
			guestclient.Streams{Stdout: &kept, Dropped: func(n int64) { dropped += n }})
		must(t, err)
		if dropped+int64(kept.Len()) != 3000003 || kept.Len() < wire.OutputWindow || !strings.HasSuffix(kept.String(), "end") {
			t.Errorf("kept %d bytes and dropped %d", kept.Len(), dropped)
		}
	}
}

func TestSecondCallerTakesOver(t *testing.T) {
	r, command := newRig(t), script(`exec cat`)
	command.Stdin = true
	process, err := r.Start(t.Context(), command)
	must(t, err)
	control := api.AttachRequest{Mode: api.Control}
	attached, ousted := make(chan struct{}), make(chan error)
	go func() {
		_, err := r.Attach(t.Context(), process.ID, control, guestclient.Streams{Attached: func(api.Process) { close(attached) }})
		ousted <- err
	}()
	<-attached
	var out bytes.Buffer
	_, err = r.Attach(t.Context(), process.ID, control, guestclient.Streams{Stdin: strings.NewReader("mine"), Stdout: &out})
	must(t, err)
	if err := <-ousted; !api.IsKind(err, api.Conflict) || out.String() != "mine" {
		t.Errorf("the first got %v, the second %q", err, out.String())
	}
}

func TestTerminalHasASizeAndAnEnd(t *testing.T) {
	command := script(`stty -echo; stty size; read x; stty size; cat`)
	command.Terminal = &api.Terminal{TerminalSize: api.TerminalSize{Rows: 11, Columns: 22}}
	stdin, keys := io.Pipe()
	screen, stdout := io.Pipe()
	r, resizes := newRig(t), make(chan api.TerminalSize)
	go func() {
		_, err := r.Run(t.Context(), command, guestclient.Streams{Stdin: stdin, Stdout: stdout, Resizes: resizes})
		stdout.CloseWithError(err)
	}()
	lines := bufio.NewReader(screen)
	first, _ := lines.ReadString('\n')
	for range 2 { // the second is taken only once the first is queued
		resizes <- api.TerminalSize{Rows: 33, Columns: 44}
	}
	_, _ = io.WriteString(keys, "\nno newline")
	keys.Close()
	rest, err := io.ReadAll(lines)
	if got := first + string(rest); err != nil || got != "11 22\r\n33 44\r\nno newline" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestOutputLogMatchesAPlainRecord(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var log outputLog
	var data []byte
	var isStderr []bool
	for len(data) < 3*wire.OutputWindow {
		chunk, stream := make([]byte, 1+random.IntN(1<<random.IntN(17))), random.IntN(2) == 0
		_, _ = seeded(byte(len(data))).Read(chunk)
		log.append(stream, chunk)
		for _, b := range chunk {
			data, isStderr = append(data, b), append(isStderr, stream)
		}
		for _, at := range []int64{log.start(), log.start() + random.Int64N(log.end-log.start())} {
			got, gotStream := log.read(at)
			if len(got) == 0 || !bytes.HasPrefix(data[at:], got) || isStderr[at] != gotStream || isStderr[int(at)+len(got)-1] != gotStream {
				t.Fatalf("wrong chunk at %d of %d", at, log.end)
			}
		}
	}
}
