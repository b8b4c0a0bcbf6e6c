//go:build linux

package server

import (
	"net/http"
	"net/url"
	"sync"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// withNotices sends what the manager has to tell ahead of the reply. The manager
// tells only during a call, and a route begins its reply only after that.
func withNotices(w http.ResponseWriter, r *http.Request) *http.Request {
	var mu sync.Mutex
	told := map[string]bool{} // a hundred forks may have the same to say
	return r.WithContext(sandbox.WithNotices(r.Context(), func(notice string) {
		mu.Lock()
		defer mu.Unlock()
		if !told[notice] {
			told[notice] = true
			w.Header().Set(api.NoticeHeader, url.QueryEscape(notice))
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Del(api.NoticeHeader)
		}
	}))
}
