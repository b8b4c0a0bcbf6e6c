//go:build linux

package sandbox

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// memoryBucket is as much of S3 as publishing needs.
type memoryBucket struct {
	mu                sync.Mutex
	objects           map[string][]byte
	ignoresConditions bool
}

func (b *memoryBucket) serve(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	b.mu.Lock()
	defer b.mu.Unlock()
	key := strings.TrimPrefix(r.URL.Path, "/test/")
	stored, exists := b.objects[key]
	switch {
	case r.URL.Query().Has("prefix"):
		fmt.Fprint(w, "<ListBucketResult>")
		for name := range b.objects {
			if strings.HasPrefix(name, r.URL.Query().Get("prefix")) {
				fmt.Fprintf(w, "<Contents><Key>%s</Key></Contents>", name)
			}
		}
		fmt.Fprint(w, "</ListBucketResult>")
	case r.Method == http.MethodDelete:
		delete(b.objects, key)
		w.WriteHeader(http.StatusNoContent)
	case r.Method == http.MethodPut && exists && !b.ignoresConditions && r.Header.Get("If-None-Match") == "*":
		w.WriteHeader(http.StatusPreconditionFailed)
	case r.Method == http.MethodPut:
		b.objects[key] = body
	case !exists:
		w.WriteHeader(http.StatusNotFound)
	default:
		w.Header().Set("Last-Modified", "Mon, 02 Jan 2006 15:04:05 GMT")
		_, _ = w.Write(stored)
	}
}

func TestAnImageThatManyPublishAtOnceIsKeptOnce(t *testing.T) {
	const hosts, callers = 2, 4
	server := &memoryBucket{objects: map[string][]byte{}}
	store := bucketServedBy(t, server.serve)
	var uploads atomic.Int64
	allUploading := make(chan struct{})
	write := func(to io.Writer) error {
		if uploads.Add(1) == hosts {
			close(allUploading)
		}
		<-allUploading
		_, err := io.WriteString(to, "layers")
		return err
	}
	var m *Manager
	var calls sync.WaitGroup
	for range hosts {
		host := &Manager{Config: Config{Bucket: store}, open: t.Context()}
		for range callers {
			calls.Go(func() {
				if err := host.publishOnce(t.Context(), "images/a", write); err != nil {
					t.Error(err)
				}
			})
		}
		m = host
	}
	if calls.Wait(); uploads.Load() != hosts || len(server.objects) != 2 {
		t.Errorf("%d uploads left %q, and not an index with one part", uploads.Load(), server.objects)
	}
	var got []byte
	err := m.fetchPublished(t.Context(), "images/a", func(from io.Reader) (err error) { got, err = io.ReadAll(from); return err })
	if err != nil || string(got) != "layers" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAnImageIsPublishedWithoutConditionalWrites(t *testing.T) {
	server := &memoryBucket{objects: map[string][]byte{}, ignoresConditions: true}
	m := &Manager{Config: Config{Bucket: bucketServedBy(t, server.serve)}, open: t.Context()}
	err := m.publishOnce(t.Context(), "images/a", func(to io.Writer) error { _, err := io.WriteString(to, "layers"); return err })
	if err != nil || len(server.objects) != 2 {
		t.Errorf("got %v, and %q", err, server.objects)
	}
}
