//go:build linux

package cgroup

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"
)

const (
	v2Mount  = "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
	v1Mounts = `37 36 0:33 / /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
39 36 0:35 / /cg/cpuset rw - cgroup cgroup rw,cpuset
40 36 0:36 /docker/a /cg/my\040memory rw - cgroup cgroup rw,memory
46 36 0:42 / /cg/unified rw - cgroup2 cgroup2 rw
`
)

func TestLocate(t *testing.T) {
	for name, c := range map[string]struct {
		membership, mounts string
		want               Group
	}{
		"v2": {"0::/user.slice/a:b.scope\n", v2Mount, Group{{"/sys/fs/cgroup/user.slice/a:b.scope", true, controllers}}},
		"hybrid, with a subtree mounted": {"4:memory:/docker/a/b\n3:cpuset:/\n1:cpu,cpuacct:/x\n0::/y\n", v1Mounts, Group{
			{"/cg/my memory/b", false, []Controller{Memory}},
			{"/cg/cpu,cpuacct/x", false, []Controller{CPU}},
			{"/cg/unified/y", true, []Controller{Tasks}},
		}},
		"outside the mounted subtree": {"4:memory:/docker/ab\n", v1Mounts, nil},
		"outside the namespace":       {"0::/../other\n", v2Mount, nil},
		"not mounted":                 {"0::/\n", "", nil},
	} {
		if got := locate(c.membership, c.mounts); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

// fakeTree lays files out as the kernel would.
func fakeTree(t *testing.T, files map[string]string) string {
	root := t.TempDir()
	for name, content := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestV2Files(t *testing.T) {
	root := fakeTree(t, map[string]string{
		"paddock-a/cpu.max": "", "paddock-a/memory.max": "", "paddock-a/pids.max": "",
		"paddock-a/memory.events": "oom 3\noom_kill 2\noom_group_kill 0\n",
	})
	group := Group{{root, true, controllers}}.Child("a")
	if err := group.Create(Limits{CPUs: 1.5, MemoryBytes: 4096, Tasks: 7}); err != nil {
		t.Fatal(err)
	}
	for file, want := range map[string]string{"cpu.max": "150000 100000", "memory.max": "4096", "pids.max": "7"} {
		if got, _ := os.ReadFile(filepath.Join(group[0].Path, file)); string(got) != want {
			t.Errorf("%s holds %q, want %q", file, got, want)
		}
	}
	if kills := group.OOMKills(); kills != 2 {
		t.Errorf("%d kills, want 2", kills)
	}
	if err := (Group{{root, true, controllers}}).Child("b").Create(Limits{MemoryBytes: 4096}); err == nil {
		t.Error("a limit that could not be written was passed over")
	}
}

func TestV2FallsBackOnAnAncestorThatHandsDown(t *testing.T) {
	root := fakeTree(t, map[string]string{
		"cgroup.procs": "", "cgroup.subtree_control": "io memory pids", "memory.max": "1000",
		"a/cgroup.procs": "", "a/cgroup.subtree_control": "", "a/memory.max": "max",
		"a/shell/cgroup.procs": "1\n2\n", "a/shell/cgroup.controllers": "memory", "a/shell/cgroup.type": "domain", "a/shell/memory.max": "2000",
	})
	shell := Dir{filepath.Join(root, "a/shell"), true, controllers}
	if _, ok := takeOver(shell); ok || exists(shell.Path, selfName) {
		t.Error("took over a cgroup that holds others' processes")
	}
	if got, want := writableAncestor(shell), (Dir{root, true, []Controller{Memory, Tasks}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if ceiling := (Group{shell}).MemoryCeiling(); ceiling != 1000 {
		t.Errorf("the ceiling is %d, want 1000", ceiling)
	}
}

func TestRemovesOnlyItsOwn(t *testing.T) {
	for name, wantRemoved := range map[string]bool{"other": false, prefix + "a": true} {
		path := filepath.Join(t.TempDir(), name)
		if err := os.Mkdir(path, 0o755); err != nil {
			t.Fatal(err)
		}
		err := Group{{Path: path}}.Remove()
		if (err == nil) != wantRemoved || exists(path, ".") == wantRemoved {
			t.Errorf("removing %s: %v", name, err)
		}
	}
}
