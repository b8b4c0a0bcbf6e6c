//go:build linux

package apply

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/paths"
	. "github.com/paddock-sandbox/paddock/internal/treetest"
)

// One step of every kind.
var (
	killBase = Tree{
		"edit": Text("1\n2\n3\n4\n"), "old/gone": Text("gone"), "to-folder": Text("file"), "to-file/deep/x": Text("x"),
		"to-link": Text("t"), "link": Link("edit"), "tool": Text("tool"),
	}
	killHost  = killBase.With(Tree{"edit": Text("mine\n2\n3\n4\n")})
	killGuest = Tree{
		"edit": Text("1\n2\n3\nfour\n"), "new/deep/file": Text("new"), "to-folder/y": Text("y"), "to-file": Text("now a file"),
		"to-link": Link("edit"), "link": Text("l"), "tool": Script("tool"),
	}
	killMerged = killGuest.With(Tree{"edit": Text("mine\n2\n3\nfour\n")})
)

type fatal struct{}

func (fatal) Helper() {}

func (fatal) Fatalf(format string, args ...any) { log.Fatalf(format, args...) }

// TestMain doubles as a process that applies or recovers, and dies at a given checkpoint.
func TestMain(m *testing.M) {
	if len(os.Args) != 6 || os.Args[1] != "doomed" {
		os.Exit(m.Run())
	}
	left, _ := strconv.Atoi(os.Args[3])
	checkpoint = func() {
		if left--; left < 0 {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
	}
	s := site{os.Args[4], paths.Dirs{Data: os.Args[5]}}
	if strings.HasSuffix(os.Args[2], " across") {
		sameFileSystem = func(_, _ string) bool { return true }
	}
	if strings.HasPrefix(os.Args[2], "apply") {
		Must(fatal{}, s.apply(fatal{}, killBase, killGuest, ""))
	} else {
		s.recover(fatal{})
	}
}

func (s site) killedAt(t *testing.T, job string, step int) bool {
	out, err := exec.Command(os.Args[0], "doomed", job, strconv.Itoa(step), s.project, s.dirs.Data).CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == -1 {
		return true
	}
	if err != nil {
		t.Fatalf("%s, to step %d: %v\n%s", job, step, err, out)
	}
	return false
}

func (s site) recover(t TB) (recovery Recovery, delivered bool) {
	all, err := Recover(context.Background(), filepath.Join(s.project, "subfolder"), s.dirs, func(context.Context, Receipt) error {
		delivered = true
		return nil
	})
	Must(t, err)
	if len(all) > 0 {
		recovery = all[0]
	}
	return recovery, delivered
}

func (s site) reset(t *testing.T) {
	Must(t, os.RemoveAll(s.project))
	killHost.Write(t, s.project)
}

// eachLayout runs with the stage beside the journal, in the project, and across
// a mount point from the files. Projects are in memory, where flushing is free.
func eachLayout(t *testing.T, test func(t *testing.T, s site, job string)) {
	for _, layout := range []string{"beside", "inside", "across"} {
		t.Run(layout, func(t *testing.T) {
			root, err := os.MkdirTemp("/dev/shm", "paddock-apply-test-")
			Must(t, err)
			t.Cleanup(func() { _ = os.RemoveAll(root) })
			s := site{filepath.Join(root, "project"), paths.Dirs{Data: filepath.Join(root, "data")}}
			if layout != "beside" {
				if s.dirs.Data = t.TempDir(); canRename(s.dirs.Data, root) {
					t.Fatal("this test needs $TMPDIR and /dev/shm on different file systems")
				}
			}
			test(t, s, "apply "+layout)
		})
	}
}

func TestKillAtEveryStep(t *testing.T) {
	eachLayout(t, func(t *testing.T, s site, job string) {
		halfDone := 0
		for step := 0; ; step++ {
			if s.reset(t); !s.killedAt(t, job, step) {
				break
			}
			found := Read(t, s.project)
			if !maps.Equal(found, killHost) && !maps.Equal(found, killMerged) {
				halfDone++
			}
			if job == "apply beside" && strings.Contains(fmt.Sprint(found), stagePrefix) {
				t.Fatalf("step %d left litter in the project: %q", step, found)
			}
			recovery, delivered := s.recover(t)
			map[bool]Tree{false: killHost, true: killMerged}[recovery.Completed].Want(t, s.project)
			if delivered != recovery.Completed || len(recovery.Kept) > 0 {
				t.Fatalf("step %d: %+v, delivered %v", step, recovery, delivered)
			}
			s.wantNoLitter(t)
		}
		killMerged.Want(t, s.project)
		if halfDone < 10 {
			t.Fatalf("only %d kills left the project half changed", halfDone)
		}
	})
}

// lastChange is the last step at which a killed apply is still undone.
func (s site) lastChange(t *testing.T, job string) int {
	for step := 0; ; step++ {
		s.reset(t)
		s.killedAt(t, job, step)
		if recovery, _ := s.recover(t); recovery.Completed {
			return step - 1
		}
	}
}

func TestKillAtEveryStepOfTheRecovery(t *testing.T) {
	eachLayout(t, func(t *testing.T, s site, job string) {
		last := s.lastChange(t, job)
		for step, killed := 0, true; killed; step++ {
			s.reset(t)
			s.killedAt(t, job, last)
			killed = s.killedAt(t, "recover", step)
			s.recover(t)
			killHost.Want(t, s.project)
			s.wantNoLitter(t)
		}
	})
}

func TestEditsAfterAKillAreKept(t *testing.T) {
	s := newSite(t, nil)
	last := s.lastChange(t, "apply")
	s.reset(t)
	s.killedAt(t, "apply", last)
	edits := Tree{"edit": Text("typed since"), "new/deep/file": Text("also"), "old/gone": Text("made again")}
	edits.Write(t, s.project)
	Must(t, os.Remove(filepath.Join(s.project, "tool")))
	recovery, _ := s.recover(t)
	want := killHost.With(edits)
	delete(want, "tool")
	want.Want(t, s.project)
	if !slices.Equal(recovery.Kept, append(edits.Paths(), "tool")) {
		t.Fatalf("kept %q", recovery.Kept)
	}
}

func TestAnInterruptUndoesAll(t *testing.T) {
	s := newSite(t, killHost)
	f, plan, err := s.plan(t, killBase, killGuest, "")
	Must(t, err)
	defer f.Close()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	checkpoint = func() {
		if exists(filepath.Join(s.project, "new/deep/file")) {
			interrupt()
		}
	}
	defer func() { checkpoint = func() {} }()
	if err := f.Apply(ctx, plan, Options{Deliver: noDaemon}); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	killHost.Want(t, s.project)
	s.wantNoLitter(t)
}

func TestAReceiptThatFailsIsDeliveredLater(t *testing.T) {
	s := newSite(t, killHost)
	f, plan, err := s.plan(t, killBase, killGuest, "")
	Must(t, err)
	defer f.Close()
	down := func(context.Context, Receipt) error { return errors.New("no daemon") }
	if err := f.Apply(t.Context(), plan, Options{Deliver: down}); !api.IsKind(err, api.Unavailable) {
		t.Fatalf("got %v", err)
	}
	if _, delivered := s.recover(t); !delivered {
		t.Fatal("the receipt was dropped")
	}
	killMerged.Want(t, s.project)
	s.wantNoLitter(t)
}
