//go:build linux

package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

// fullDiskScript runs in a mount namespace of its own, which takes the mount with it.
const fullDiskScript = `
truncate -s 256M "$1.img"; mkfs.ext4 -q -m 0 -b 4096 "$1.img"; mkdir "$1"
mount -o loop "$1.img" "$1" || exit 77
export PADDOCK_HOME=$1/state
fill() {
	fallocate -l $(($(stat -f -c %a "$1") * 4096 - 1000000)) "$1/fill"
	cat /dev/zero >"$1/fill-rest" || sync -f "$1"
	for i in $(seq 400); do echo >"$1/fill-$i" || break; done
}
trap 'rm -f "$1"/fill*; paddock rm --force running paused spare >&2 || true; paddock daemon stop >&2' EXIT
for name in running paused; do
	paddock create --name $name --idle none >&2
	paddock exec $name -- sh -c "echo memory >/dev/shm/f; echo file >/tmp/f"
done
paddock pause paused >&2
paddock create --name spare --workspace . >&2
fill "$1"
for call in "pause running" "fork running" "fork paused" "snapshot running s" "resume paused"; do
	paddock $call >&2 || echo refused
done
paddock rm spare >&2
paddock prune >&2
rm "$1"/fill*
for name in running paused; do
	paddock pause $name >&2
	paddock exec $name -- cat /dev/shm/f /tmp/f
done
paddock daemon stop >&2
fill "$1"
paddock rm paused >&2
paddock exec running -- cat /dev/shm/f
`

func TestAFullDiskLosesNothingAndCanBeEmptied(t *testing.T) {
	e := New(t)
	if !e.IsRoot() {
		t.Skip("only root can mount a small disk")
	}
	got := e.HostCommand("unshare", "--mount", "bash", "-ec", fullDiskScript, "bash", filepath.Join(e.Root, "disk")).Run()
	if got.Status == 77 {
		t.Skipf("this machine has no loop device: %s", got.Stderr)
	}
	got.WantStdout("refused\nrefused\nrefused\nrefused\nrefused\nmemory\nfile\nmemory\nfile\nmemory\n")
	got.WantInStderr("The disk that holds Paddock's state is full")
}

func TestATimeoutThatCannotPauseFreezesAndComesAgain(t *testing.T) {
	e := NewOrdinary(t)
	id := e.Create("--timeout", "15s", "--on-timeout", "pause", "--idle", "none")
	kernel := e.Inspect(id).PID
	e.Shell(fmt.Sprintf("prlimit --pid %d --fsize=100000:", kernel))
	awaitState(t, e, id, api.Frozen)
	e.Shell(fmt.Sprintf("prlimit --pid %d --fsize=unlimited:", kernel))
	e.Must("exec", id, "--", "true")
	awaitState(t, e, id, api.Paused)
}
