//go:build linux

package workspace_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/filestamp"
)

// scanned makes a project of one file, d/f, and describes it as a client would.
func (s baseStore) scanned() *api.Manifest {
	folder, err := filepath.EvalSymlinks(s.t.TempDir())
	s.must(err)
	s.must(os.Mkdir(folder+"/d", 0o755))
	s.must(os.WriteFile(folder+"/d/f", []byte("text"), 0o750))
	s.must(os.Chtimes(folder+"/d/f", time.Unix(5, 0), time.Unix(5, 0)))
	var st unix.Stat_t
	s.must(unix.Stat(folder+"/d/f", &st))
	return &api.Manifest{Version: api.ManifestVersion, Folder: api.Text(folder), Entries: []api.ManifestEntry{
		{Path: "d", Type: api.EntryDir, Mode: 0o755},
		{Path: "d/f", Type: api.EntryFile, Mode: 0o750, Size: 4, MTimeNS: 5e9, Stamp: filestamp.Of(st.Ino, time.Unix(st.Ctim.Unix()))},
	}}
}

func TestALocalFileNeedNotBeSent(t *testing.T) {
	s := openBaseStore(t, t.TempDir())
	begun, err := s.BeginLocal(s.scanned())
	s.must(err)
	copied := filepath.Join(s.hold(begun.ID, "s"), "d/f")
	content, err := os.ReadFile(copied)
	s.must(err)
	info, err := os.Stat(copied)
	s.must(err)
	if string(content) != "text" || info.Mode() != 0o750 || info.ModTime().Unix() != 5 {
		t.Errorf("the copy has %q, mode %v and time %v", content, info.Mode(), info.ModTime())
	}
	if remote, err := s.Begin(s.scanned()); err != nil || len(remote.Missing) != 1 {
		t.Errorf("for a client elsewhere: %+v, %v", remote, err)
	}
}

func TestOnlyTheScannedFileIsCopiedLocally(t *testing.T) {
	for name, script := range map[string]string{
		"edited":              "echo more >>d/f",
		"replaced":            "cp -p d/f g; mv g d/f",
		"gone":                "rm d/f",
		"a pipe":              "rm d/f; mkfifo d/f",
		"a link":              "mv d e; mkdir d; ln -s ../e/f d/f",
		"behind a link":       "mv d e; ln -s e d",
		"in a linked project": `mv "$PWD" "$PWD.real"; ln -s "$PWD.real" "$PWD"`,
	} {
		t.Run(name, func(t *testing.T) {
			s := openBaseStore(t, t.TempDir())
			manifest := s.scanned()
			cmd := exec.Command("sh", "-ec", script)
			cmd.Dir = string(manifest.Folder)
			s.must(cmd.Run())
			begun, err := s.BeginLocal(manifest)
			if err != nil || !slices.Equal(begun.Missing, []int{1}) {
				t.Fatalf("got %+v, %v", begun, err)
			}
			s.must(s.Complete(begun.ID, bytes.NewReader(framed("sent", api.ContentEnd))))
		})
	}
}

func TestABaseIsRenewedOnlyAsItWasDescribed(t *testing.T) {
	for mark, renewable := range map[uint32]bool{api.ContentEnd: true, api.ContentChanged: false, api.ContentGone: false} {
		s := openBaseStore(t, t.TempDir())
		manifest := flatManifest("/p", "a")
		manifest.Digest = "one"
		begun, err := s.Begin(manifest)
		s.must(err)
		s.must(s.Complete(begun.ID, bytes.NewReader(framed("a", mark))))
		s = openBaseStore(t, s.dir)
		if id, _ := s.Renew(api.RenewBaseRequest{Folder: "/p", Digest: "one"}); (id == begun.ID) != renewable {
			t.Errorf("after mark %x: renewed %q", mark, id)
		}
		for _, other := range []api.RenewBaseRequest{{Folder: "/p", Digest: "two"}, {Folder: "/p"}, {Folder: "/q", Digest: "one"}} {
			if _, err := s.Renew(other); !api.IsKind(err, api.NotFound) {
				t.Errorf("%+v: %v", other, err)
			}
		}
	}
}
