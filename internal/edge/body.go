package edge

import (
	"errors"
	"io"
	"net/http"
	"os"
	"time"
)

const (
	// maxKeyedBodyBytes bounds a call with a key. Files come by other routes, and the disk's limit bounds them.
	maxKeyedBodyBytes = 32 << 20
	apiStepBytes      = 1 << 10
	// A body for a sandbox may be a stream of keystrokes.
	sandboxPatience = 10 * time.Minute
)

// pacedBody fails a body that stalls or drips. Only time spent waiting for the client counts.
type pacedBody struct {
	io.ReadCloser
	setDeadline func(time.Time) error
	patience    time.Duration
	stepBytes   int

	waited time.Duration
	got    int
	err    error
}

func boundBody(w http.ResponseWriter, r *http.Request, apiPatience time.Duration) *http.Request {
	if r.Body == http.NoBody {
		return r
	}
	body := &pacedBody{ReadCloser: r.Body, setDeadline: http.NewResponseController(w).SetReadDeadline, patience: apiPatience, stepBytes: apiStepBytes}
	if forSandbox(r) {
		body.patience, body.stepBytes = sandboxPatience, 1
	}
	// This one is for package http, which discards the body of a request that was refused unread.
	_ = body.setDeadline(time.Now().Add(apiPatience))
	paced := *r // package http goes by the type of the original's body
	paced.Body = body
	return &paced
}

func (b *pacedBody) Read(into []byte) (n int, _ error) {
	if b.err != nil {
		return 0, b.err
	}
	began := time.Now()
	_ = b.setDeadline(began.Add(b.patience - b.waited))
	n, b.err = b.ReadCloser.Read(into)
	if b.waited, b.got = b.waited+time.Since(began), b.got+n; b.got >= b.stepBytes {
		b.waited, b.got = 0, 0
	}
	if b.err != nil && !errors.Is(b.err, os.ErrDeadlineExceeded) {
		_ = b.setDeadline(time.Time{}) // or it would end a long reply
	}
	return n, b.err
}

// revocableBody keeps a request that was begun with a key from being completed after its revocation.
type revocableBody struct {
	io.ReadCloser
	ended func() error
}

func (b revocableBody) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	if ended := b.ended(); ended != nil {
		return 0, ended
	}
	return n, err
}
