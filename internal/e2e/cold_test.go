//go:build linux

package e2e

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/minio/minio-go/v7"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/s3test"
)

// neighbour is another installation, of an ordinary user, in e's lab.
func neighbour(t *testing.T, e *Env) *Env {
	other := NewOrdinary(t)
	other.Environ = append(other.Environ, e.Lab().Environ()...)
	other.lab, other.labIsBorrowed = e.Lab(), true
	return other
}

// faultyBucket is an S3 server behind a proxy, which a test can make misbehave.
type faultyBucket struct {
	*s3test.Server
	t     *testing.T
	fault atomic.Pointer[func(http.ResponseWriter, *http.Request) (answered bool)]
}

func startBucket(t *testing.T, e *Env) *faultyBucket {
	lab, dir := e.Lab(), t.TempDir()
	server, err := s3test.Start(t.Context(), s3test.Options{
		Dir: dir, IP: "127.0.0.1", Dial: lab.Dial,
		Wrap: func(argv ...string) []string { return lab.Wrap(os.Geteuid(), os.Getegid(), dir, argv...) },
	})
	e.must(err)
	t.Cleanup(server.Stop)
	b := &faultyBucket{Server: server, t: t}
	target, _ := url.Parse(server.Endpoint)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = &http.Transport{DialContext: lab.Dial}
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	listener := lab.Listen("127.0.0.1", 9000)
	go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { //nolint:errcheck // it ends with the lab
		if fault := b.fault.Load(); fault == nil || !(*fault)(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	return b
}

// give restarts e's daemon with the bucket, and more settings.
func (b *faultyBucket) give(e *Env, settings ...string) {
	e.Must("daemon", "stop")
	e.Environ = slices.Concat(e.Environ, b.Env(), []string{"PADDOCK_BUCKET_ENDPOINT=http://127.0.0.1:9000"}, settings)
}

func (b *faultyBucket) during(fault func(http.ResponseWriter, *http.Request) bool, do func()) {
	b.fault.Store(&fault)
	defer b.fault.Store(nil)
	do()
}

func (b *faultyBucket) keys(prefixes ...string) (all []string) {
	for _, prefix := range prefixes {
		keys, err := b.Keys(b.t.Context(), prefix)
		if all = append(all, keys...); err != nil {
			b.t.Fatal(err)
		}
	}
	return all
}

func (b *faultyBucket) awaitNoSandboxes() {
	b.t.Helper()
	var left []string
	if !eventually(patience, func() bool { left = b.keys("sandboxes/", "data/", "claims/"); return len(left) == 0 }) {
		b.t.Fatalf("left in the bucket: %q", left)
	}
}

func (b *faultyBucket) read(key string) []byte {
	object, err := b.Client.GetObject(b.t.Context(), s3test.Bucket, key, minio.GetObjectOptions{})
	if err != nil {
		b.t.Fatal(err)
	}
	defer object.Close()
	data, err := io.ReadAll(object)
	if err != nil {
		b.t.Fatal(err)
	}
	return data
}

func (b *faultyBucket) write(key string, data []byte) {
	if _, err := b.Client.PutObject(b.t.Context(), s3test.Bucket, key, bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{}); err != nil {
		b.t.Fatal(err)
	}
}

// remember leaves a process whose memory alone holds a number, which recall counts up.
func remember(e *Env, ref string) {
	e.Must("exec", "--detach", ref, "--", "sh", "-c", `n=41; while :; do if [ -e /tmp/ask ]; then rm /tmp/ask; n=$((n+1)); echo $n >/tmp/a; mv /tmp/a /tmp/answer; fi; sleep 0.05; done`)
}

func recall(e *Env, ref string, flags ...string) Result {
	const ask = `touch /tmp/ask; for i in $(seq 600); do [ -e /tmp/answer ] && break; sleep 0.05; done; cat /tmp/answer; rm /tmp/answer`
	return e.Run(append(flags, "exec", ref, "--", "sh", "-c", ask)...)
}

func wantStateOf(t *testing.T, e *Env, ref string, want api.State) {
	t.Helper()
	if got := e.Inspect(ref).State; got != want {
		t.Fatalf("%s is %s, not %s", ref, got, want)
	}
}

func isPart(r *http.Request, method string) bool {
	return r.Method == method && strings.Contains(r.URL.Path, "/data/")
}

func TestColdStorage(t *testing.T) {
	a := New(t)
	b := neighbour(t, a)
	a.Run("archive", "ls").WantStatus(1).WantInStderr("no bucket is configured")
	bucket := startBucket(t, a)
	bucket.give(a)
	bucket.give(b)

	a.Shell("git init -q; echo 1 >file; git add .; git commit -qm one; echo hush-value | paddock secret set TOKEN --host api.example.test")
	id := a.Create("--name", "box", "--workspace", ".", "--secret", "TOKEN", "--allow", "docs.example.test", "-e", "WORD=plain-word")
	inBox(a, "echo 2 >file; head -c 20M /dev/urandom >/tmp/big")
	a.Must("snapshot", "--files-only", "box", "pins-a-layer")
	a.Must("snapshot", "rm", "pins-a-layer")
	remember(a, "box")
	const look = "sha256sum /tmp/big; git status --short; echo $WORD $TOKEN"
	before, diff := inBox(a, look), a.Must("diff", "box")

	t.Log("an upload that the bucket loses, or a daemon that dies, costs nothing")
	bucket.during(func(w http.ResponseWriter, r *http.Request) bool {
		if isPart(r, http.MethodGet) {
			w.Header().Set("Last-Modified", "Mon, 02 Jan 2006 15:04:05 GMT")
			_, _ = w.Write([]byte("something else"))
		}
		return isPart(r, http.MethodGet)
	}, func() { a.Run("archive", "box").WantStatus(1).WantInStderr("still here", "not what was sent") })
	wantStateOf(t, a, "box", api.Paused)
	reached := make(chan struct{}, 1)
	stall := func(_ http.ResponseWriter, r *http.Request) bool {
		if isPart(r, http.MethodPut) && strings.HasSuffix(r.URL.Path, "1") {
			_, _ = io.Copy(io.Discard, r.Body)
			select {
			case reached <- struct{}{}:
			default:
			}
			<-r.Context().Done()
		}
		return false
	}
	bucket.during(stall, func() {
		archiving := a.Command("archive", "box").Start()
		WaitFor(t, "the upload", func() bool { return len(reached) > 0 })
		<-reached
		crashDaemon(t, a)
		archiving.Wait().WantStatus(1)
	})
	recall(a, "box").WantStdout("42\n")
	bucket.awaitNoSandboxes()

	t.Log("an archive frees the disk, and any command brings it back")
	a.Must("archive", "box")
	wantStateOf(t, a, "box", api.Archived)
	if layers, _ := os.ReadDir(filepath.Join(a.PaddockHome, "layers")); len(a.Traces(id))+len(layers) > 0 {
		t.Errorf("still on disk: %v %v", a.Traces(id), layers)
	}
	passport := string(bucket.read(bucket.keys("sandboxes/")[0]))
	if !strings.Contains(passport, "plain-word") || strings.Contains(passport, "hush-value") {
		t.Errorf("the passport is %s", passport)
	}
	part := bucket.keys("data/")[1]
	whole := bucket.read(part)
	bucket.write(part, slices.Concat(whole[:1000], []byte{^whole[1000]}, whole[1001:]))
	a.Run("resume", "box").WantStatus(1).WantInStderr("damaged")
	bucket.write(part, whole)
	bucket.during(func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	}, func() { a.Run("resume", "box").WantStatus(1).WantInStderr("Try again") })
	crashDaemon(t, a)
	wantText(t, a.Must("diff", "box"), diff)
	wantStateOf(t, a, "box", api.Paused)
	recall(a, "box").WantStdout("43\n")
	bucket.awaitNoSandboxes()

	t.Log("of two hosts that wake it at once, one gets it")
	a.Must("archive", "box")
	b.Run("archive", "ls").WantInStdout(id, "box", "memory and files")
	var claims atomic.Int32
	var statuses [2]int
	bucket.during(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/claims/") {
			claims.Add(1)
			eventually(patience, func() bool { return claims.Load() >= 2 })
		}
		return false
	}, func() {
		onA, onB := a.Command("resume", "box").Start(), b.Command("resume", "box").Start()
		statuses = [2]int{onA.Wait().Status, onB.Wait().Status}
	})
	if statuses[0]+statuses[1] != 1 {
		t.Fatalf("the two wakes ended with %v", statuses)
	}
	if statuses[0] == 0 {
		a.Must("archive", "box")
		b.Run("resume", "box").WantStatus(0).WantInStderr("secret TOKEN stayed behind")
	}
	recall(b, id).WantStdout("44\n")
	wantText(t, inBox(b, look), before)
	wantText(t, b.Must("diff", "box"), diff)
	b.Run("inspect", "box").WantInStdout("docs.example.test")
	bucket.awaitNoSandboxes()
	a.Run("exec", "box", "--", "true").WantStatus(125).WantInStderr("woken on another host")

	t.Log("with a key, nothing can be read or woken without it")
	b.WriteFile("../key", "\uFEFF"+strings.Repeat("k", 40)+"\r\n")
	a.WriteFile("../key", strings.Repeat("k", 40))
	bucket.give(b, "PADDOCK_BUCKET_ENCRYPTION_KEY="+b.Path("../key"))
	b.importImage("app", v1.Config{}, appLayers(t)...)
	b.Create("--name", "app", "--image", "app")
	b.inside("app", "echo kept >/tmp/note").WantStatus(0)
	b.Must("stop", "app")
	b.Must("archive", "app")
	b.Must("archive", "box")
	for _, key := range bucket.keys("") {
		if data := bucket.read(key); !bytes.HasPrefix(data, []byte("paddock-sealed")) || bytes.Contains(data, []byte("plain-word")) {
			t.Errorf("%s is not encrypted", key)
		}
	}
	a.Run("archive", "wake", "box").WantStatus(1).WantInStderr("has no key")
	bucket.give(a, "PADDOCK_BUCKET_ENCRYPTION_KEY="+a.Path("../key"))
	a.Must("archive", "wake", "app")
	a.inside("app", "cat /tmp/note").WantStdout("kept\n")
	a.Must("archive", "wake", "box")
	recall(a, "box").WantStdout("45\n")
	a.Must("apply", "--yes", "box")
	wantText(t, a.ReadFile("file"), "2\n")
	a.Must("archive", "app")
	b.Must("archive", "rm", "app")
	a.Must("rm", "app")

	t.Log("a sandbox with a share wakes only on its own host")
	a.Shell("echo out/ >.gitignore; mkdir out; touch out/built")
	a.Run("archive", a.Create("--name", "live", "--workspace", ".", "--mount")).WantStatus(1).WantInStderr("live folder")
	a.Create("--name", "bound", "--share", ".")
	remember(a, "bound")
	a.Must("archive", "bound")
	b.Run("resume", "bound").WantStatus(1).WantInStderr("shares or volumes", "--files-only")
	recall(a, "bound").WantStdout("42\n")
	a.Must("rm", "live", "bound")

	t.Log("a long pause is archived, but not while it is wanted; and retention ends it")
	bucket.give(a, "PADDOCK_ARCHIVE_AFTER=300ms")
	bucket.during(stall, func() {
		a.Must("pause", "box")
		WaitFor(t, "the upload", func() bool { return len(reached) > 0 })
		recall(a, "box").WantStdout("46\n")
	})
	a.Must("pause", "box")
	WaitFor(t, "the archive", func() bool { return a.Inspect("box").State == api.Archived })
	bucket.give(a, "PADDOCK_ARCHIVE_RETENTION=300ms")
	WaitFor(t, "the end of its retention", func() bool { return len(a.Sandboxes()) == 0 })
	bucket.awaitNoSandboxes()
}
