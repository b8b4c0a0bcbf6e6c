//go:build linux

package workspace

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/internal/tarcopy"
	. "github.com/paddock-sandbox/paddock/internal/treetest"
)

// layered is a Copy whose layer the test writes, as a gofer would.
type layered struct {
	Copy
	root string
	base Tree
}

func writeBase(t TB, dir string, tree Tree, manifest api.Manifest) string {
	Must(t, os.RemoveAll(dir))
	tree.Write(t, filepath.Join(dir, baseTreeName))
	manifest.Version = api.ManifestVersion
	Must(t, writeBaseJSON(filepath.Join(dir, baseManifestName), manifest))
	Must(t, writeBaseJSON(filepath.Join(dir, baseRepositoriesName), manifest.Repositories))
	return filepath.Join(dir, baseTreeName)
}

func newLayered(t TB, root string, base Tree, manifest api.Manifest) layered {
	Must(t, os.RemoveAll(root))
	l := layered{root: root, base: base, Copy: Copy{
		Spec: api.Workspace{Base: "base"}, BaseDir: writeBase(t, filepath.Join(root, "base"), base, manifest),
		Layers: []string{filepath.Join(root, "layer")}, StateDir: filepath.Join(root, "state"),
	}}
	Tree{}.Write(t, l.upper(""))
	return l
}

func (l layered) upper(name string) string { return filepath.Join(l.Layers[0], "workspace", name) }

// show makes the guest see tree, with as little in the layer as will do.
func (l layered) show(t TB, tree Tree) {
	Must(t, os.RemoveAll(l.upper("")))
	upper := Tree{}
	changed := Changed(l.base, tree)
	for _, name := range changed {
		if file, kept := tree[name]; kept {
			upper[name] = file
		}
	}
	upper.Write(t, l.upper(""))
	for _, name := range changed {
		if !slices.ContainsFunc(upper.Paths(), func(other string) bool { return Nested(name, other) }) {
			Must(t, os.MkdirAll(filepath.Dir(l.upper(name)), 0o755))
			Must(t, layer.Whiteout(unix.AT_FDCWD, l.upper(name)))
		}
	}
}

// showAlone makes the guest see tree through an opaque folder, so that the layer is an ordinary copy of it.
func (l layered) showAlone(t TB, tree Tree) {
	Must(t, os.RemoveAll(l.upper("")))
	tree.Write(t, l.upper(""))
	dir, err := os.Open(l.upper(""))
	Must(t, err)
	defer dir.Close()
	Must(t, layer.SetOpaque(int(dir.Fd())))
}

func (l layered) wantUnapplied(t TB, want ...string) *api.Changes {
	t.Helper()
	changes, err := l.Unapplied(context.Background())
	Must(t, err)
	var got []string
	for _, change := range changes.Files {
		got = append(got, string(change.Path))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("unapplied: %q, want %q", got, want)
	}
	return changes
}

func (l layered) accept(t TB, paths ...string) {
	made, err := l.NewReview(context.Background(), api.Texts(paths))
	Must(t, err)
	made.Close()
	review, err := l.OpenReview(made.ID)
	Must(t, err)
	defer review.Close()
	Must(t, review.Accept(context.Background(), nil))
}

func TestChangesFollowTheBaseline(t *testing.T) {
	root := t.TempDir()
	Check(t, 60, func(t *rapid.T) {
		applied := Draw(t)
		l := newLayered(t, root, applied, api.Manifest{})
		for range 3 {
			guest := applied.Edit(t, "guest", 6)
			if rapid.Bool().Draw(t, "back to the base") {
				guest = l.base
			}
			if rapid.Bool().Draw(t, "opaque") {
				l.showAlone(t, guest)
			} else {
				l.show(t, guest)
			}
			l.wantUnapplied(t, Changed(applied, guest)...)
			l.accept(t)
			l.wantUnapplied(t)
			applied = guest
		}
	})
}

func TestChosenPathsAreAcceptedAlone(t *testing.T) {
	l := newLayered(t, t.TempDir(), Tree{"a/x": Text("1")}, api.Manifest{})
	l.show(t, Tree{"a/y": Text("2"), "ab": Text("3"), "b/c/d": Text("4"), "b/e": Text("5")})
	l.accept(t, "a/", "b/c/d")
	l.wantUnapplied(t, "ab", "b/e")
	if _, err := l.NewReview(t.Context(), []api.Text{"../x"}); !api.IsKind(err, api.Invalid) {
		t.Fatalf("got %v", err)
	}
}

func TestWhatNeverShows(t *testing.T) {
	base := Tree{".gitignore": Text("*.log\nbuild/\n"), "included.log": Text("1"), "build/kept": Text("1"), "deps/x": Text("1"), "same": Text("1")}
	l := newLayered(t, t.TempDir(), base, api.Manifest{Dependencies: []api.Text{"deps"}, IgnoreRules: "*.swp\n", LeftOut: []api.Text{".env"}})
	Tree{
		"included.log": Text("2"), "build/kept": Text("2"), "build/forced": Text("2"), "forced.log": Text("2"), ".env": Text("2"),
		"same": Text("1"), "new.log": Text("2"), "build/new": Text("2"), "deps/x": Text("2"), "deps/y": Text("2"), "a.swp": Text("2"),
		"cache/.gitignore": Text("*"), "cache/x": Text("2"), "web/node_modules/x": Text("2"), "env/pyvenv.cfg": Text("2"),
		"sub/.git/config": Text("2"), ".GIT/config": Text("2"),
	}.Write(t, l.upper(""))
	git := exec.Command("sh", "-ec", "git init -q; git add -f build/forced forced.log")
	git.Dir = l.upper("")
	Must(t, git.Run())
	changes := l.wantUnapplied(t, ".env", "build/forced", "build/kept", "forced.log", "included.log")
	if !changes.Files[0].Excluded || changes.Files[1].Excluded || fmt.Sprint(changes.LeftOut) != "[.GIT .git sub/.git]" {
		t.Fatalf("got %+v", changes)
	}
}

func TestAReviewHoldsStill(t *testing.T) {
	l := newLayered(t, t.TempDir(), nil, api.Manifest{})
	l.show(t, Tree{"a": Text("shown")})
	review, err := l.NewReview(t.Context(), nil)
	Must(t, err)
	defer review.Close()
	Must(t, os.WriteFile(l.upper("a"), []byte("later"), 0o644))
	r, err := review.Open(review.Files[0].New)
	Must(t, err)
	if got, _ := io.ReadAll(r); string(got) != "shown" {
		t.Fatalf("the review has %q", got)
	}
	Must(t, review.Accept(t.Context(), nil))
	l.wantUnapplied(t, "a")
	if _, err := l.OpenReview(review.ID); !api.IsKind(err, api.NotFound) {
		t.Fatalf("after it was accepted: %v", err)
	}
	if err := l.DiscardReview(".."); err == nil || !fileExists(l.statePath(baselineName)) {
		t.Fatal("a review's id reached out of its folder")
	}
}

func fileExists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

func TestAbandonedReviewsAreBounded(t *testing.T) {
	l := newLayered(t, t.TempDir(), nil, api.Manifest{})
	for range maxOpenReviews + 3 {
		review, err := l.NewReview(t.Context(), nil)
		Must(t, err)
		review.Close()
	}
	if open, _ := os.ReadDir(l.statePath(reviewsName)); len(open) != maxOpenReviews {
		t.Fatalf("%d reviews are open", len(open))
	}
}

func TestLimitsOnAHostileLayer(t *testing.T) {
	defer func(usual changeLimits) { limits = usual }(limits)
	limits.changes, limits.names = 20, 200
	many := func(count int, folder string) Tree {
		tree := Tree{}
		for n := range count {
			tree[fmt.Sprint(folder, n)] = Text("")
		}
		return tree
	}
	for want, tree := range map[string]Tree{
		"20 files": many(21, "x/"), "200 names": many(201, "x/"), "128 deep": {strings.Repeat("x/", 130) + "x": Text("")},
		"may be 4.0 GiB": {"x/1099511627776": Text("")}, "together": {"x/4000000000": Text(""), "x/4000000001": Text(""), "x/4000000002": Text("")},
	} {
		l := newLayered(t, t.TempDir(), nil, api.Manifest{})
		l.show(t, tree.With(Tree{"fine": Text("1")}))
		for name := range tree {
			var size int64
			if _, err := fmt.Sscanf(name, "x/%d", &size); err == nil {
				Must(t, os.Truncate(l.upper(name), size))
			}
		}
		if _, err := l.NewReview(t.Context(), nil); !api.IsKind(err, api.Exhausted) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", want, err)
		}
		l.accept(t, "fine")
		if changes, err := l.Unapplied(t.Context()); err != nil || changes.Empty() {
			t.Errorf("%s: work beyond the limit does not count: %v", want, err)
		}
	}
}

func TestASparseFileCostsNoDisk(t *testing.T) {
	l := newLayered(t, t.TempDir(), nil, api.Manifest{})
	l.show(t, Tree{"sparse": Text("start")})
	Must(t, os.Truncate(l.upper("sparse"), 64<<20))
	l.accept(t)
	l.wantUnapplied(t)
	objects, _ := filepath.Glob(l.statePath(objectsName, "*"))
	var st unix.Stat_t
	Must(t, unix.Stat(objects[0], &st))
	if st.Size != 64<<20 || st.Blocks*512 > 1<<20 {
		t.Fatalf("it is %d bytes in %d blocks", st.Size, st.Blocks)
	}
}

func TestFilesChangingUnderfoot(t *testing.T) {
	l := newLayered(t, t.TempDir(), Tree{"x": Text("base")}, api.Manifest{})
	secret := filepath.Join(l.root, "secret")
	Tree{"y": Text("host secret")}.Write(t, secret)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for n := range 1500 {
			_ = os.RemoveAll(l.upper("x"))
			switch n % 4 {
			case 0:
				_ = os.Symlink(secret, l.upper("x"))
			case 1:
				_ = os.WriteFile(l.upper("x"), []byte("file"), 0o644)
			case 2:
				_ = os.Mkdir(l.upper("x"), 0o755)
				_ = os.Symlink(filepath.Join(secret, "y"), l.upper("x/y"))
			default:
				_ = unix.Mkfifo(l.upper("x"), 0o644)
			}
		}
	}()
	defer func() { <-done }()
	for range 100 {
		review, err := l.NewReview(t.Context(), nil)
		Must(t, err)
		packed, err := io.ReadAll(review.pack)
		review.Close()
		if err != nil || strings.Contains(string(packed), "host secret") {
			t.Fatalf("read %q, %v", packed, err)
		}
	}
}

// folderWriter does what the agent does, in a layer that is an ordinary folder.
type folderWriter string

func (dir folderWriter) Remove(_ context.Context, files, folders []string) error {
	for _, name := range files {
		if err := unix.Unlink(filepath.Join(string(dir), name)); err != nil {
			return err
		}
	}
	for _, name := range folders {
		_ = unix.Rmdir(filepath.Join(string(dir), name))
	}
	return nil
}

func (dir folderWriter) Unpack(_ context.Context, archive io.Reader) error {
	_, err := tarcopy.Unpack(archive, string(dir), tarcopy.Options{Trusted: true})
	return err
}

func (l layered) sync(t TB, host Tree, manifest api.Manifest) *api.SyncResult {
	hostDir := writeBase(t, filepath.Join(l.root, "newer"), host, manifest)
	result, err := l.Sync(context.Background(), hostDir, "", func() (Writer, error) { return folderWriter(l.upper("")), nil })
	Must(t, err)
	Must(t, os.RemoveAll(filepath.Dir(hostDir)))
	return result
}

func TestSyncMergesOrChangesNothing(t *testing.T) {
	root := t.TempDir()
	Check(t, 120, func(t *rapid.T) {
		base := Draw(t)
		host, guest := base.Edit(t, "host", 6), base.Edit(t, "guest", 4)
		l := newLayered(t, root, base, api.Manifest{})
		l.showAlone(t, guest)
		want, sure := Merged(base, guest, host)
		if result := l.sync(t, host, api.Manifest{}); len(result.Conflicts) > 0 && !sure {
			guest.Want(t, l.upper(""))
			l.wantUnapplied(t, Changed(base, guest)...)
			return
		}
		if sure {
			want.Want(t, l.upper(""))
		}
		got := Read(t, l.upper(""))
		if !got.KeepsLinesOf(host, "host") || !got.KeepsLinesOf(guest, "guest") {
			t.Fatalf("an edit was lost: %q", got)
		}
		l.wantUnapplied(t, Changed(host, got)...)
		l.accept(t)
	})
}

func TestSyncDoesNotDeleteWhatWasLeftOut(t *testing.T) {
	l := newLayered(t, t.TempDir(), nil, api.Manifest{})
	l.showAlone(t, Tree{".env": Text("made inside"), "deleted": Text("on the host")})
	l.accept(t)
	l.sync(t, Tree{"deps/x": Text("installed")}, api.Manifest{LeftOut: []api.Text{".env"}, Dependencies: []api.Text{"deps"}})
	Tree{".env": Text("made inside")}.Want(t, l.upper(""))
}
