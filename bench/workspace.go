//go:build linux

package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	repositoryFiles = 11_000
	sourceLines     = 250 // 9 KB
	editedFile      = "d00/d00/f00000.txt"
	edit            = "echo edited >> " + editedFile
)

func init() { register("workspace", measureWorkspace) }

func measureWorkspace(l *lab) ([]result, error) {
	repository := filepath.Join(l.dir, "repository")
	if err := l.makeRepository(repository, repositoryFiles, sourceLines); err != nil {
		return nil, err
	}
	copies, err := measureCopy(l, repository)
	if err != nil {
		return nil, err
	}
	diff, err := measureDiff(l, repository)
	return append(copies, diff...), err
}

// makeRepository commits files whose lengths vary as those of source files do.
func (l *lab) makeRepository(dir string, files int, meanLines float64) error {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range files {
		var content []byte
		for range 1 + int(random.ExpFloat64()*meanLines) {
			content = fmt.Appendf(content, "\tvalue%d := compute(%d, %d)\n", random.IntN(999), random.IntN(99999), i)
		}
		path := filepath.Join(dir, fmt.Sprintf("d%02d/d%02d/f%05d.txt", i/400, i/10%40, i))
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644)); err != nil {
			return err
		}
	}
	// Neither git nor Paddock trusts the time stamp of a file that was written just now.
	time.Sleep(3 * time.Second)
	return l.do("sh", "-ec", `cd "$0"; git init -q; git add .
		git -c user.name=Bench -c user.email=bench@example.invalid -c gc.auto=0 commit -qm files; git gc -q`, dir)
}

// measureCopy times `paddock create` with the repository, less the same with no workspace.
func measureCopy(l *lab, repository string) ([]result, error) {
	var first, second, empty, native samples
	var p *paddock
	create := func() error { _, err := p.cli("create", "--workspace", repository); return err }
	// Writing back one step's files must not slow the next.
	settle := func() error { syscall.Sync(); return nil }
	err := repeat(l.slowRounds(),
		func() (err error) { p, err = l.newPaddock(); return err },
		settle, func() error { return first.timed(create) },
		settle, func() error { return second.timed(create) },
		settle, func() error { return empty.timed(func() error { _, err := p.cli("create"); return err }) },
		func() error { return p.close() },
		settle, func() error { return native.timed(func() error { return l.do("cp", "-a", repository, p.home+"-cp") }) },
	)
	for round, start := range empty {
		first[round] -= start
		second[round] -= start
	}
	return whole(err,
		result{name: "copy in 11,000 files", unit: "ms", ours: first, peerName: "cp -a", peer: native, maxRatio: 1.5},
		result{name: "the same, a second time", unit: "ms", ours: second, peerName: "cp -a", peer: native, maxRatio: 0.25},
	)
}

func measureDiff(l *lab, repository string) ([]result, error) {
	p, err := l.newPaddock()
	if err != nil {
		return nil, err
	}
	id, err := p.cli("create", "--workspace", repository)
	if err != nil {
		return nil, err
	}
	_, err = p.cli("exec", id, "--", "sh", "-c", edit)
	if err := errors.Join(err, l.do("sh", "-ec", `cd "$0"; `+edit, repository)); err != nil {
		return nil, err
	}
	namesEdit := func(text string, err error) error {
		if err == nil && !strings.Contains(text, editedFile) {
			return fmt.Errorf("the edit is missing from %q", text)
		}
		return err
	}
	diff := func() error { return namesEdit(p.cli("diff", id)) }
	status := func() error { return namesEdit(output(l.command("git", "-C", repository, "status"))) }
	r := result{name: "diff after one edit", unit: "ms", peerName: "git status", maxRatio: 5}
	err = repeat(l.rounds, func() error { return r.ours.timed(diff) }, func() error { return r.peer.timed(status) })
	return whole(err, r)
}
