//go:build linux

package e2e

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
)

type soakOp struct {
	name   string
	weight int
	do     func(soakCall) error
}

const soakTopWeight = 20

// soakOps are in an order in which each can follow the last.
var soakOps = []soakOp{
	{"create", 3, soakCall.create},
	{"append", soakTopWeight, soakCall.appendLine},
	{"overwrite", 6, soakCall.overwrite},
	{"copy in", 8, soakCall.copyIn},
	{"stream", 4, soakCall.stream},
	{"pause", 6, onOwn((*client.Client).Pause)},
	{"check", 10, func(c soakCall) error { return c.check(c.anyBox()) }},
	{"diff", 6, soakCall.diff},
	{"stop", 2, onOwn((*client.Client).Stop)},
	{"start", 10, onOwn((*client.Client).Start)},
	{"fork", 3, soakCall.fork},
	{"snapshot", 2, soakCall.takeSnapshot},
	{"rollback", 2, soakCall.rollback},
	{"create from snapshot", 1, soakCall.createFromSnapshot},
	{"remove", 2, soakCall.checkAndRemove},
	{"meddle", 5, soakCall.meddle},
	{"paddock run", 1, soakCall.runCommandLine},
	{"sweep", 4, soakCall.sweep},
	{"prune", 1, func(c soakCall) error { _, err := c.api.Prune(c, api.PruneRequest{}); return err }},
}

type soakChange = func(*client.Client, context.Context, string) (*api.Sandbox, error)

func onOwn(change soakChange) func(soakCall) error {
	return func(c soakCall) error {
		_, err := change(c.api, c, c.anyBox().id)
		return c.unlessUnsupported(err)
	}
}

func (c soakCall) filesOnly() bool { return c.random.IntN(4) == 0 || !c.keepsMemory }

// unlessUnsupported passes the refusal of a pause by a tier that has none.
func (c soakCall) unlessUnsupported(err error) error {
	if api.IsKind(err, api.Unsupported) && !c.keepsMemory {
		return nil
	}
	return err
}

func (c soakCall) create() error {
	request := api.CreateRequest{Workspace: c.workspace, Limits: api.Limits{MemoryBytes: 256 << 20, DiskBytes: 64 << 20}}
	if c.random.IntN(3) == 0 {
		request.IdleMS = 2000
	}
	return c.createWith(request, newSoakFiles())
}

func (c soakCall) createWith(request api.CreateRequest, files soakFiles) error {
	request.Labels = map[string]string{soakLabel: c.name}
	sandbox, err := c.api.Create(c, request)
	if err == nil {
		c.boxes = append(c.boxes, &soakBox{id: sandbox.ID, files: files})
	}
	return err
}

// shell wakes the sandbox now and then, since a command waits for that after another client's pause.
func (c soakCall) shell(id, script, input string) (string, error) {
	ctx, cancel := context.WithCancel(c)
	defer cancel()
	go func() {
		for tick := time.Tick(time.Second); ctx.Err() == nil; <-tick {
			if now, err := c.api.Inspect(ctx, id); err == nil && now.State == api.Paused {
				_, _ = c.api.Resume(ctx, id)
			}
		}
	}()
	var stdout, stderr strings.Builder
	command := api.Command{Argv: api.Texts([]string{"sh", "-ec", script})}
	exit, err := c.api.Exec(ctx, id, command, client.Streams{Stdin: strings.NewReader(input), Stdout: &stdout, Stderr: &stderr})
	if err == nil && exit.Status != 0 {
		err = fmt.Errorf("the command failed: %s %s", exit.Reason, &stderr)
	}
	return stdout.String(), err
}

// newLine is like no other, and now and then takes many blocks.
func (c soakCall) newLine() string {
	return strings.Repeat("<"+c.newName()+">", 1<<c.random.IntN(13)) + "\n"
}

func (c soakCall) anyFile(box *soakBox) string {
	names := append(slices.Sorted(maps.Keys(box.files)), c.newName())
	return names[c.random.IntN(len(names))]
}

func (c soakCall) appendLine() error {
	box := c.anyBox()
	name, line := c.anyFile(box), c.newLine()
	_, err := c.shell(box.id, "cat >>"+name, line)
	if err == nil {
		box.files[name] = append(box.files[name], line)
	}
	return err
}

func (c soakCall) replace(write func(id, name, line string) error) error {
	box := c.anyBox()
	name, line := c.anyFile(box), c.newLine()
	if name == soakProjectFile || c.inDoubt[name] {
		name = c.newName()
	}
	err := write(box.id, name, line)
	if c.inDoubt[name] = err != nil; err == nil {
		box.files[name] = []string{line}
	}
	return err
}

func (c soakCall) overwrite() error {
	return c.replace(func(id, name, line string) error {
		_, err := c.shell(id, "cat >"+name, line)
		return err
	})
}

func (c soakCall) copyIn() error {
	return c.replace(func(id, name, line string) error {
		var archive bytes.Buffer
		w := tar.NewWriter(&archive)
		_ = w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(line))}) // writing to memory does not fail
		_, _ = w.Write([]byte(line))
		_ = w.Close()
		_, err := c.api.WriteTar(c, id, api.ArchiveRequest{Path: api.WorkspaceDir, Top: api.Text(name)}, &archive)
		return err
	})
}

// stream sends more than a window through a command, which a break must neither cut nor repeat.
func (c soakCall) stream() error {
	var input strings.Builder
	for i := range 200_000 {
		fmt.Fprintln(&input, i)
	}
	output, err := c.shell(c.anyBox().id, "cat", input.String())
	if err == nil && output != input.String() {
		c.t.Errorf("cat ended well, and gave %d other bytes for %d", len(output), input.Len())
	}
	return err
}

func (c soakCall) check(box *soakBox) error {
	if _, err := c.api.Inspect(c, box.id); api.IsKind(err, api.NotFound) {
		c.t.Errorf("sandbox %s has gone: %v", box.id, err)
	}
	found, err := readSoakFiles(c, c.api, box.id)
	if losses := box.files.lost(found, c.inDoubt); err == nil && len(losses) > 0 {
		c.t.Errorf("sandbox %s has lost writes:\n%s", box.id, strings.Join(losses, "\n"))
	}
	return err
}

// diff checks the host's view of the layers, which is what apply would take.
func (c soakCall) diff() error {
	box := c.anyBox()
	changes, err := c.api.Changes(c, box.id)
	if err != nil {
		return err
	}
	for name := range box.files {
		listed := slices.ContainsFunc(changes.Files, func(change api.Change) bool { return string(change.Path) == name })
		if !listed && !c.inDoubt[name] && (name != soakProjectFile || len(box.files[name]) > 1) {
			c.t.Errorf("the diff of sandbox %s lacks %s: %+v", box.id, name, changes)
		}
	}
	return nil
}

func (c soakCall) fork() error {
	box := c.anyBox()
	forks, err := c.api.Fork(c, box.id, api.ForkRequest{Count: 1 + c.random.IntN(2), FilesOnly: c.filesOnly()})
	for _, fork := range forks {
		c.boxes = append(c.boxes, &soakBox{id: fork.ID, files: box.files.clone()})
	}
	return err
}

func (c soakCall) takeSnapshot() error {
	box, name := c.anyBox(), c.newName()
	_, err := c.api.Snapshot(c, box.id, api.SnapshotRequest{Name: name, FilesOnly: c.filesOnly()})
	if err == nil {
		c.snapshot, c.snapshotFiles = name, box.files.clone()
	}
	return err
}

func (c soakCall) rollback() error {
	if c.snapshot == "" {
		return c.takeSnapshot()
	}
	box := c.boxes[0]
	_, err := c.api.Rollback(c, box.id, c.snapshot)
	if err != nil {
		box.files, box.spent = box.files.common(c.snapshotFiles), true
	} else {
		box.files = c.snapshotFiles.clone()
	}
	return err
}

func (c soakCall) createFromSnapshot() error {
	if c.snapshot == "" {
		return c.takeSnapshot()
	}
	return c.createWith(api.CreateRequest{Image: c.snapshot}, c.snapshotFiles.clone())
}

// checkAndRemove leaves a sandbox whose removal fails to the next sweep.
func (c soakCall) checkAndRemove() error {
	box := c.boxes[0]
	if err := c.check(box); err != nil {
		_, again := c.api.Start(c, box.id)
		return errors.Join(err, again)
	}
	c.boxes = c.boxes[1:]
	return c.api.Remove(c, box.id, true)
}

// meddle does something that keeps files to any client's sandbox.
func (c soakCall) meddle() error {
	all, err := c.api.List(c)
	choice, change := c.random.Int(), []soakChange{(*client.Client).Pause, (*client.Client).Start, (*client.Client).Stop}[c.random.IntN(3)]
	all = slices.DeleteFunc(all, func(s api.Sandbox) bool { return s.Labels[soakLabel] == "" })
	if err == nil && len(all) > 0 {
		_, err = change(c.api, c, all[choice%len(all)].ID)
	}
	return c.unlessUnsupported(err)
}

// runCommandLine uploads a new project. Its sandbox has no label, so that no one pauses it.
func (c soakCall) runCommandLine() error {
	name, folder := c.newName(), filepath.Join(c.e.Root, c.name)
	if err := errors.Join(os.MkdirAll(folder, 0o755), os.WriteFile(filepath.Join(folder, "file"), []byte(name), 0o644)); err != nil {
		return err
	}
	command := c.e.Command("run", "--rm", "--name", name, "--workspace", folder, "--", "cp", "file", "copy")
	command.Stdin = strings.NewReader("")
	p := command.Start()
	select {
	case <-p.ended:
	case <-c.Done():
		p.kill()
	}
	if result := p.result(); result.Status != 0 {
		return fmt.Errorf("the command failed: %s", result.Stderr)
	}
	return nil
}

// sweep removes what the client has given up, or made without learning of it.
func (c soakCall) sweep() error {
	sandboxes, err := c.api.List(c)
	for _, s := range sandboxes {
		own := s.Labels[soakLabel] == c.name || strings.HasPrefix(s.Name, c.name+"-")
		if own && !slices.ContainsFunc(c.boxes, func(box *soakBox) bool { return box.id == s.ID }) {
			err = errors.Join(err, c.api.Remove(c, s.ID, true))
		}
	}
	snapshots, listErr := c.api.Snapshots(c)
	for _, s := range snapshots {
		if strings.HasPrefix(s.Name, c.name+"-") && s.Name != c.snapshot {
			err = errors.Join(err, c.api.RemoveSnapshot(c, s.Name))
		}
	}
	return errors.Join(err, listErr)
}

// soakCounter keeps a number in its memory alone, and writes through a file that stays open.
// It is Node, whose threads, timers and polling ask more of a restore than a shell does.
const soakCounter = `cd /dev/shm; mkfifo ask answer; exec 3<>ask 4<>answer 5>/workspace/counted
node -e 'let n = 0; setInterval(() => crypto.randomUUID(), 20)
new net.Socket({fd: 3, writable: false}).on("data", () => { fs.writeSync(5, "[" + ++n + "]\n"); fs.writeSync(4, n + "\n") })
fs.writeSync(4, "ready\n")' </dev/null >/dev/null 2>&1 &
read -r _ <&4`

func (c *soakClient) restoreChain(restores int) error {
	err := c.call("create", soakNever, func(c soakCall) error {
		if err := c.createWith(api.CreateRequest{Workspace: c.workspace, IdleMS: api.NeverIdle}, newSoakFiles()); err != nil {
			return err
		}
		_, err := c.shell(c.boxes[0].id, soakCounter, "")
		return err
	})
	for n := 1; n <= restores && err == nil; n++ {
		err = c.call("pause and restore", soakNever, func(c soakCall) error {
			box := c.boxes[0]
			if _, err := c.api.Pause(c, box.id); err != nil {
				return err
			}
			got, err := c.shell(box.id, "cd /dev/shm; echo >ask; read -r n <answer; echo $n", "")
			if err == nil && got != fmt.Sprintln(n) {
				err = fmt.Errorf("after restore %d, the count is %q", n, got)
			}
			box.files["counted"] = append(box.files["counted"], fmt.Sprintf("[%d]", n))
			return err
		})
	}
	return err
}
