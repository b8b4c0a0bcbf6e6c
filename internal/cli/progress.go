package cli

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"github.com/paddock-sandbox/paddock/internal/termsafe"
)

const (
	progressDelay    = 400 * time.Millisecond
	progressInterval = 100 * time.Millisecond
	eraseLine        = "\r\x1b[K"
)

// progress is one line on a terminal's stderr, for work that may be slow. It
// appears after a short delay and leaves nothing behind. Its methods are safe
// for concurrent use. Call done before printing anything else.
type progress struct {
	label             string
	bytes, totalBytes atomic.Int64
	files, totalFiles atomic.Int64
	// done erases the line. It may be called more than once.
	done func()
}

// startProgress begins a line such as "Copying the project".
func (a *app) startProgress(label string) *progress {
	p := &progress{label: termsafe.Line(label), done: func() {}}
	if !term.IsTerminal(int(a.stderr.Fd())) || os.Getenv("TERM") == "dumb" {
		return p
	}
	stop := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() { p.draw(a.stderr, stop) })
	p.done = sync.OnceFunc(func() {
		close(stop)
		drawing.Wait()
	})
	return p
}

// setTotal says how much there is to do. Zero means unknown.
func (p *progress) setTotal(files, bytes int64) {
	p.totalFiles.Store(files)
	p.totalBytes.Store(bytes)
}

// add counts work that has been done.
func (p *progress) add(files, bytes int64) {
	p.files.Add(files)
	p.bytes.Add(bytes)
}

// Write counts bytes, for use with io.TeeReader or io.MultiWriter.
func (p *progress) Write(data []byte) (int, error) {
	p.add(0, int64(len(data)))
	return len(data), nil
}

func (p *progress) draw(terminal *os.File, stop <-chan struct{}) {
	spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	began := time.Now()
	for frame, wait := 0, progressDelay; ; frame, wait = frame+1, progressInterval {
		select {
		case <-stop:
			if frame > 0 {
				_, _ = io.WriteString(terminal, eraseLine)
			}
			return
		case <-time.After(wait):
		}
		line := []rune(fmt.Sprintf("%c %s", spinner[frame%len(spinner)], p.text(time.Since(began))))
		// A line that wrapped could not be erased.
		if width, _, err := term.GetSize(int(terminal.Fd())); err == nil && width > 1 {
			line = line[:min(len(line), width-1)]
		}
		_, _ = io.WriteString(terminal, eraseLine+string(line))
	}
}

func (p *progress) text(elapsed time.Duration) string {
	text := p.label
	if files := fraction(p.files.Load(), p.totalFiles.Load(), humanize.Comma); files != "" {
		text += ", " + files + " files"
	}
	if bytes := fraction(p.bytes.Load(), p.totalBytes.Load(), formatBytes); bytes != "" {
		text += ", " + bytes
	}
	return fmt.Sprintf("%s (%s)", text, elapsed.Truncate(time.Second))
}

func fraction(done, total int64, format func(int64) string) string {
	switch {
	case total > 0:
		return format(done) + " of " + format(total)
	case done > 0:
		return format(done)
	default:
		return ""
	}
}

func formatBytes(n int64) string { return humanize.IBytes(uint64(n)) }
