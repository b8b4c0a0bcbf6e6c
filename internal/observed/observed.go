// Package observed tells a caller the status of an HTTP reply as the reply begins.
package observed

import (
	"bufio"
	"net"
	"net/http"
	"sync"
)

// Serve runs next, and calls begun once: before the reply's first byte is sent, or at a panic.
func Serve(w http.ResponseWriter, r *http.Request, next http.Handler, begun func(status int)) {
	out := &writer{ResponseWriter: w, begun: begun}
	defer out.begin(http.StatusInternalServerError)
	next.ServeHTTP(out, r)
	out.begin(http.StatusOK)
}

type writer struct {
	http.ResponseWriter
	once  sync.Once
	begun func(status int)
}

func (w *writer) begin(status int) { w.once.Do(func() { w.begun(status) }) }

func (w *writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *writer) WriteHeader(status int) {
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		w.begin(status)
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *writer) Write(data []byte) (int, error) {
	w.begin(http.StatusOK)
	return w.ResponseWriter.Write(data)
}

func (w *writer) Flush() { _ = w.FlushError() }

func (w *writer) FlushError() error {
	w.begin(http.StatusOK)
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.begin(http.StatusSwitchingProtocols)
	return http.NewResponseController(w.ResponseWriter).Hijack()
}
