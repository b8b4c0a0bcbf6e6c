//go:build linux

package apply

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/content"
	"github.com/paddock-sandbox/paddock/internal/patch"
	"github.com/paddock-sandbox/paddock/internal/paths"
	. "github.com/paddock-sandbox/paddock/internal/treetest"
)

// site is a project and an installation.
type site struct {
	project string
	dirs    paths.Dirs
}

func newSite(t *testing.T, host Tree) site {
	s := site{filepath.Join(t.TempDir(), "project"), paths.Dirs{Data: t.TempDir()}}
	host.Write(t, s.project)
	return s
}

func noDaemon(context.Context, Receipt) error { return nil }

// plan's caller closes the folder.
func (s site) plan(t TB, base, guest Tree, resolution api.Resolution) (*Folder, *Plan, error) {
	changes, store := Changes(base, guest)
	changes, err := patch.FindRenames(context.Background(), changes, store)
	Must(t, err)
	f, err := Open(s.project, s.dirs)
	Must(t, err)
	plan, err := f.Plan(context.Background(), changes, content.FetchFrom(store), resolution)
	return f, plan, err
}

func (s site) apply(t TB, base, guest Tree, resolution api.Resolution) error {
	f, plan, err := s.plan(t, base, guest, resolution)
	if err != nil {
		f.Close()
		return err
	}
	defer f.Close()
	if len(plan.Conflicts) > 0 {
		return conflicts(plan.Conflicts)
	}
	return f.Apply(context.Background(), plan, Options{Deliver: noDaemon})
}

type conflicts []api.FileConflict

func (c conflicts) Error() string { return "conflict at " + string(c[0].Path) + ": " + c[0].Reason }

func (s site) wantNoLitter(t TB) {
	t.Helper()
	found, _ := os.ReadDir(journalsDir(s.dirs))
	for _, file := range found {
		if !strings.HasSuffix(file.Name(), ".lock") {
			t.Fatalf("%s was left behind", file.Name())
		}
	}
}

func TestApplyMergesOrChangesNothing(t *testing.T) {
	s := newSite(t, nil)
	outcomes := map[string]int{}
	Check(t, 400, func(t *rapid.T) {
		base := Draw(t)
		host, guest := base.Edit(t, "host", 4), base.Edit(t, "guest", 8)
		Must(t, os.RemoveAll(s.project))
		host.Write(t, s.project)
		want, sure := Merged(base, host, guest)
		err := s.apply(t, base, guest, api.ResolveFail)
		got := Read(t, s.project)
		_, conflicted := errors.AsType[conflicts](err)
		switch {
		case conflicted && !sure:
			outcomes["conflict"]++
			host.Want(t, s.project)
			Must(t, s.apply(t, base, guest, api.ResolveHost))
			if !Read(t, s.project).KeepsLinesOf(host, "host") {
				t.Fatalf("the host's side did not win: %q", Read(t, s.project))
			}
		case err != nil:
			t.Fatalf("%v", err)
		case sure:
			outcomes[map[bool]string{true: "equal", false: "merged"}[maps.Equal(want, guest)]]++
			want.Want(t, s.project)
		case !got.KeepsLinesOf(host, "host") || !got.KeepsLinesOf(guest, "guest"):
			t.Fatalf("an edit was lost: %q", got)
		}
		s.wantNoLitter(t)
	})
	if len(outcomes) != 3 {
		t.Fatalf("the cases did not cover every outcome: %v", outcomes)
	}
}

func TestEditsFollowARename(t *testing.T) {
	s := newSite(t, Tree{"old": Text("mine\n2\n3\n4\n5\n")})
	Must(t, s.apply(t, Tree{"old": Text("1\n2\n3\n4\n5\n")}, Tree{"dir/new": Text("1\n2\n3\n4\nv\n")}, ""))
	Tree{"dir/new": Text("mine\n2\n3\n4\nv\n")}.Want(t, s.project)
}

func TestConflictsAndTheirResolutions(t *testing.T) {
	base := Tree{"text": Text("1\n"), "binary": Text("\x001"), "gone": Text("2\n")}
	host := Tree{"text": Text("h\n"), "binary": Text("\x00h"), "gone": Text("kept\n"), "added": Text("h\n")}
	guest := Tree{"text": Text("g\n"), "binary": Text("\x00g"), "added": Text("g\n"), "fine": Text("new\n")}
	for resolution, count := range map[api.Resolution]int{api.ResolveFail: 4, api.ResolveMarkers: 2} {
		s := newSite(t, host)
		if found, _ := errors.AsType[conflicts](s.apply(t, base, guest, resolution)); len(found) != count {
			t.Errorf("%s: conflicts %v, want %d", resolution, []api.FileConflict(found), count)
		}
		host.Want(t, s.project)
	}
	for resolution, want := range map[api.Resolution]Tree{api.ResolveSandbox: guest, api.ResolveHost: host.With(Tree{"fine": guest["fine"]})} {
		s := newSite(t, host)
		Must(t, s.apply(t, base, guest, resolution))
		want.Want(t, s.project)
	}
}

func TestPermissionsAreKept(t *testing.T) {
	base := Tree{"private": Text("1"), "tool": Text("2"), "plain": Script("3"), "setuid": Script("4")}
	s := newSite(t, base)
	modes := map[string][2]fs.FileMode{"private": {0o400, 0o400}, "tool": {0o660, 0o770}, "plain": {0o750, 0o640}, "setuid": {0o755 | fs.ModeSetuid, 0o755}}
	for name, mode := range modes {
		Must(t, os.Chmod(filepath.Join(s.project, name), mode[0]))
	}
	Must(t, s.apply(t, base, Tree{"private": Text("one"), "tool": Script("2"), "plain": Text("three"), "setuid": Script("four")}, ""))
	for name, mode := range modes {
		if info, _ := os.Stat(filepath.Join(s.project, name)); info.Mode() != mode[1] {
			t.Errorf("%s has mode %v, want %v", name, info.Mode(), mode[1])
		}
	}
}

func TestNothingIsWrittenOutsideOrIntoGit(t *testing.T) {
	host := Tree{"out": Link("../outside"), "g": Link("real"), ".git": Text("gitdir: real\n"), "real/config": Text("mine"), "sub/.git/config": Text("mine")}
	s := newSite(t, host)
	outside := filepath.Join(s.project, "../outside")
	Tree{}.Write(t, outside)
	for _, name := range []string{
		"../outside/x", outside + "/x", "a/../../outside/x", "out/x", "g/hook", "real/hook", "", ".", "a//b", "a\x00",
		"sub/.git/hook", "new/.git/config", ".GIT/x", "git~1/x", ".git./x", ".g\u200cit/x", stagePrefix + "x/0.new",
	} {
		if err := s.apply(t, nil, Tree{name: Text("guest"), "fine": Text("guest")}, api.ResolveSandbox); err == nil {
			t.Errorf("%q was accepted", name)
		}
		host.Want(t, s.project)
		Tree{}.Want(t, outside)
	}
	// A link that the same apply makes is not followed either.
	if err := s.apply(t, nil, Tree{"l": Link(outside), "l/x": Text("guest")}, ""); err == nil {
		t.Error("a file below a link was accepted")
	}
	host.Want(t, s.project)
	Tree{}.Want(t, outside)
	Must(t, s.apply(t, nil, Tree{"fine": Text("guest")}, ""))
}

func TestExcludedFilesAreNotReplaced(t *testing.T) {
	s := newSite(t, Tree{".env": Text("secret")})
	changes, store := Changes(nil, Tree{".env": Text("guest"), ".env.local": Text("guest")})
	changes[0].Excluded, changes[1].Excluded = true, true
	f, err := Open(s.project, s.dirs)
	Must(t, err)
	defer f.Close()
	plan, err := f.Plan(t.Context(), changes, content.FetchFrom(store), api.ResolveSandbox)
	Must(t, err)
	Must(t, f.Apply(t.Context(), plan, Options{Deliver: noDaemon}))
	Tree{".env": Text("secret"), ".env.local": Text("guest")}.Want(t, s.project)
	if len(plan.Skipped) != 1 {
		t.Fatalf("skipped %q", plan.Skipped)
	}
}

func TestAChangeAfterThePlanUndoesAll(t *testing.T) {
	base, guest := Tree{"a": Text("1"), "gone": Text("2"), "z/z": Text("3")}, Tree{"a": Text("one"), "n/new": Text("4"), "z/z": Text("three")}
	for name, edit := range map[string]Tree{"edit": {"z/z": Text("typed")}, "link": {"z": Link("../outside")}, "same new file": {"n/new": Text("4")}} {
		s := newSite(t, base)
		outside := Tree{"z": Text("3")}
		outside.Write(t, filepath.Join(s.project, "../outside"))
		f, plan, err := s.plan(t, base, guest, "")
		Must(t, err)
		edit.Write(t, s.project)
		if err := f.Apply(t.Context(), plan, Options{Deliver: noDaemon}); !api.IsKind(err, api.Conflict) {
			t.Errorf("%s: got %v", name, err)
		}
		f.Close()
		base.With(edit).Want(t, s.project)
		outside.Want(t, filepath.Join(s.project, "../outside"))
		s.wantNoLitter(t)
	}
}

func TestContentMustBeWhatWasShown(t *testing.T) {
	s := newSite(t, nil)
	changes, store := Changes(nil, Tree{"a": Text("shown")})
	store[changes[0].New.SHA256] = []byte("other")
	f, err := Open(s.project, s.dirs)
	Must(t, err)
	defer f.Close()
	plan, err := f.Plan(t.Context(), changes, content.FetchFrom(store), "")
	Must(t, err)
	if err := f.Apply(t.Context(), plan, Options{Deliver: noDaemon}); !errors.Is(err, content.ErrMismatch) {
		t.Fatalf("got %v", err)
	}
	Tree{}.Want(t, s.project)
}

func TestAPipeIsNotOpened(t *testing.T) {
	s := newSite(t, nil)
	Must(t, syscall.Mkfifo(filepath.Join(s.project, "pipe"), 0o600))
	if _, ok := errors.AsType[conflicts](s.apply(t, nil, Tree{"pipe": Text("x")}, api.ResolveSandbox)); !ok {
		t.Fatal("no conflict")
	}
}
