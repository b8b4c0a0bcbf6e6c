//go:build linux

package layer

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestTreesOfAnyDepthAreSurveyedAndRemoved(t *testing.T) {
	const depth = 3000
	root := filepath.Join(t.TempDir(), "root")
	if err := os.Mkdir(root, 0o700); err != nil {
		t.Fatal(err)
	}
	top, err := unix.Open(root, dirFlags, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(top)
	fd, _ := unix.Dup(top)
	for range depth {
		if err := Whiteout(fd, "gone"); err != nil {
			t.Fatal(err)
		}
		next, err := Make(fd, "deep-1", Attr{Mode: unix.S_IFDIR}, "", 0)
		if err != nil {
			t.Fatal(err)
		}
		unix.Close(fd)
		fd = next
	}
	unix.Close(fd)

	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		t.Fatal(err)
	}
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 200, Max: limit.Max}); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Setrlimit(unix.RLIMIT_NOFILE, &limit) }()
	seen := 0
	if err := Survey(top, func(*unix.Stat_t) { seen++ }); err != nil || seen != 2*depth {
		t.Errorf("saw %d of %d: %v", seen, 2*depth, err)
	}
	if err := RemoveAll(root); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Lstat(root); !os.IsNotExist(err) {
		t.Errorf("the tree is still there: %v", err)
	}
}
