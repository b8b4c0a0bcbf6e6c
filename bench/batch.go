//go:build linux

package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
)

const batchImages = 50

var batchTasks = flag.Int("tasks", min(500, 50*runtime.NumCPU()), "tasks in the batch, which takes each CPU two seconds for each; the goal is for 500")

func init() { register("batch", measureBatch) }

// measureBatch gives each task a fixed sum to work out, which takes one CPU a second.
func measureBatch(l *lab) ([]result, error) {
	p, err := l.newPaddock("PADDOCK_POOL_MEMORY=256M") // as a user has it
	if err != nil {
		return nil, err
	}
	running := make([]string, min(batchImages, *batchTasks))
	if err := inParallel(len(running), func(i int) (err error) {
		if err = p.importBusybox(fmt.Sprint("task-", i)); err == nil {
			running[i], err = p.createWith(api.CreateRequest{Image: fmt.Sprint("task-", i), IdleMS: api.NeverIdle})
		}
		return err
	}); err != nil {
		return nil, err
	}
	script, err := p.secondOfWork(running[0])
	if err != nil {
		return nil, err
	}
	var tasks strings.Builder
	for i := range *batchTasks {
		fmt.Fprintf(&tasks, `{"id": %d, "image": "task-%d", "command": %q}`+"\n", i, i%len(running), script)
	}
	if err := os.WriteFile(filepath.Join(l.dir, "tasks.jsonl"), []byte(tasks.String()), 0o600); err != nil {
		return nil, err
	}
	r := result{name: fmt.Sprintf("batch of %d busy tasks on %d images", *batchTasks, len(running)), unit: "ms", peerName: "in running sandboxes", maxRatio: 1.2}
	err = repeat(1,
		func() error {
			return r.peer.timed(func() error {
				var group errgroup.Group
				group.SetLimit(2 * runtime.NumCPU())
				for i := range *batchTasks {
					group.Go(func() error { return p.runScript(running[i%len(running)], script) })
				}
				return group.Wait()
			})
		},
		p.removeAll,
		func() error {
			// With no retries, any failure of Paddock's own fails the command.
			return r.ours.timed(func() error { _, err := p.cli("batch", "--retries", "0", "tasks.jsonl"); return err })
		},
	)
	return whole(err, r)
}

// importBusybox makes an image that shares no layer with another.
func (p *paddock) importBusybox(name string) error {
	busybox, err := os.ReadFile("/bin/busybox")
	if err != nil {
		return err
	}
	var archive bytes.Buffer
	out := tar.NewWriter(&archive)
	for _, path := range []string{"bin/sh", name} {
		content := map[string][]byte{"bin/sh": busybox}[path]
		if err := out.WriteHeader(&tar.Header{Name: path, Mode: 0o755, Size: int64(len(content))}); err != nil {
			return err
		}
		_, err = out.Write(content)
	}
	if err = errors.Join(err, out.Close()); err == nil {
		_, err = p.client.ImportImages(p.ctx, &archive, name)
	}
	return err
}

func (p *paddock) secondOfWork(id string) (string, error) {
	const trial = 200_000
	count := func(to float64) string { return fmt.Sprintf("i=0; while [ $i -lt %.0f ]; do i=$((i+1)); done", to) }
	var took samples
	err := repeat(3, func() error { return took.timed(func() error { return p.runScript(id, count(trial)) }) })
	return count(trial * 1000 / took.median()), err
}

func (p *paddock) runScript(id, script string) error {
	exit, err := p.client.Exec(p.ctx, id, api.Command{Argv: api.Texts([]string{"/bin/sh", "-c", script})}, client.Streams{})
	if err == nil && exit.Status != 0 {
		return fmt.Errorf("the task gave status %d: %s", exit.Status, exit.Reason)
	}
	return err
}
