package apply

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

// canRename says no, so that files are staged in the project and inherit its access rules.
func canRename(_, _ string) bool { return false }

func isCrossDevice(err error) bool { return errors.Is(err, windows.ERROR_NOT_SAME_DEVICE) }

func (e entry) hostPath() string { return filepath.Join(e.dir.Name(), e.name) }

func renameIn(from string, to entry) error { return os.Rename(from, to.hostPath()) }

func renameOut(from entry, to string) error { return os.Rename(from.hostPath(), to) }

func linkOut(from entry, to string) error { return os.Link(from.hostPath(), to) }

func ownerFor(entry) (uid, gid int, change bool) { return 0, 0, false }
