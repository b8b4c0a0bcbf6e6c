//go:build linux

package build

import (
	"bytes"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image/imagestore"
	"github.com/paddock-sandbox/paddock/internal/image/imagetest"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

func newBuilder(t *testing.T) (*Builder, *imagestore.Store) {
	images, err := imagestore.Open(t.TempDir(), 1<<20)
	imagetest.Must(t, err)
	bases, err := workspace.OpenBases(filepath.Join(t.TempDir(), "bases"))
	imagetest.Must(t, err)
	builder, err := New(t.Context(), &sandbox.Manager{Config: sandbox.Config{Bases: bases}, Images: images})
	imagetest.Must(t, err)
	t.Cleanup(builder.Close)
	return builder, images
}

func TestNoBuildOutlastsClose(t *testing.T) {
	builder, _ := newBuilder(t)
	request := Request{BuildRequest: api.BuildRequest{Names: []string{"app"}, From: scratch, Steps: []api.BuildStep{{Workdir: "/app"}}}}
	started := make(chan *Job)
	go func() {
		job, _ := builder.Start(t.Context(), request)
		started <- job
	}()
	builder.Close()
	if job := <-started; job != nil && !job.Log(0).Ended {
		t.Error("a build goes on")
	}
	if _, err := builder.Start(t.Context(), request); !api.IsKind(err, api.Unavailable) {
		t.Errorf("after Close, Start gave %v", err)
	}
}

func TestStepsCopyFromAnArchive(t *testing.T) {
	builder, images := newBuilder(t)
	archive := imagetest.Tar(t, imagetest.File("src/$a b", "text").With(0o640, 501), imagetest.File("other", ""))
	job, err := builder.Start(t.Context(), Request{
		BuildRequest: api.BuildRequest{Names: []string{"app"}, From: scratch, Steps: []api.BuildStep{
			{Env: []string{`A="$PATH"`}}, {Workdir: "/app"}, {Copy: &api.BuildCopy{Sources: []string{"src/*"}, Dest: ".", Owner: "7"}},
		}},
		Archives: map[int]Archive{2: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }},
	})
	imagetest.Must(t, err)
	var steps []string
	for page := (Page{}); !page.Ended; {
		if page = job.Log(page.Next); !page.Ended {
			<-page.More
		}
		for _, event := range page.Events {
			steps = append(steps, string(event.Step))
		}
	}
	result, failure := job.Result()
	if failure != nil || result.Env[1] != `A="$PATH"` || strings.Join(steps, "|") != "FROM scratch|ENV A|WORKDIR /app|COPY src/* .|" {
		t.Fatalf("%v, %+v, after %q", failure, result, steps)
	}
	img, err := images.Get("app")
	imagetest.Must(t, err)
	defer img.Release()
	files, err := openTree("", img.Sources()...)
	imagetest.Must(t, err)
	defer files.Close()
	parent, entry, _, err := files.Resolve("/app/$a b", false)
	imagetest.Must(t, err)
	defer parent.Close()
	if entry.UID != 7 || entry.Mode&0o777 != 0o640 || files.read("/app/$a b") != "text" {
		t.Fatalf("the file is %+v", entry.Attr)
	}
}

func TestALogIsBounded(t *testing.T) {
	job := newJob(nil)
	for range 20 {
		job.add(api.BuildEvent{Output: api.Text(strings.Repeat("x", maxLogBytes/8))})
	}
	if page := job.Log(0); page.Next != 20 || len(page.Events) != 8 || page.Events[0].Notice != "13 entries of the log were dropped" {
		t.Fatalf("%d events, up to %d, from %q", len(page.Events), page.Next, page.Events[0].Notice)
	}
}
