//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

func init() { register("tenfold-files", measureFileGrowth) }

// changeOneInTen edits most of a tenth of the files, deletes or moves the rest of them, and adds as many as it deletes.
const changeOneInTen = `
	for file in d*/d*/f*[1-8]0.txt; do echo edited >>$file; done
	find d* -name 'f*90.txt' -delete
	for folder in d*; do
		mkdir $folder/moved; mv $folder/d*/f*00.txt $folder/moved
		for name in a b c d; do echo $folder $name >$folder/new-$name; done
	done`

type fileGrowth struct{ copyIn, copyAgain, list, diff, apply, sync growth }

func measureFileGrowth(l *lab) ([]result, error) {
	g := fileGrowth{
		growth{step: "copy in"}, growth{step: "copy in again"}, growth{step: "diff --name-only, a tenth changed"},
		growth{step: "diff of the same"}, growth{step: "apply of the same"}, growth{step: "sync of the same"},
	}
	var steps []func() error
	for _, files := range []int{repositoryFiles, 10 * repositoryFiles} {
		repository := filepath.Join(l.dir, fmt.Sprint("repository-", files))
		if err := l.makeRepository(repository, files, sourceLines/10); err != nil { // short, so that the cost of each file shows
			return nil, err
		}
		steps = append(steps, func() error { return g.round(l, repository, files) })
	}
	err := repeat(max(1, l.rounds/10), steps...)
	return whole(err, growthResults("11,000", "110,000 files", &g.copyIn, &g.copyAgain, &g.list, &g.diff, &g.apply, &g.sync)...)
}

// round changes one sandbox, applies that, syncs it into a second, and leaves the repository as it was.
func (g *fileGrowth) round(l *lab, repository string, files int) error {
	p, err := l.newPaddock()
	if err != nil {
		return err
	}
	var out string
	do := func(args ...string) func() error {
		return func() (err error) { out, err = p.cli(args...); return err }
	}
	timed := func(step *growth, args ...string) func() error {
		return func() error {
			syscall.Sync() // writing back one step's files must not slow the next
			return step.at(files > repositoryFiles).timed(do(args...))
		}
	}
	want := func(mark string, count int) func() error {
		return func() error {
			if got := strings.Count(out, mark); got != count {
				return fmt.Errorf("%d times %q, and not %d, in %.200q", got, mark, count, out)
			}
			return nil
		}
	}
	edited := files * 8 / 100
	err = repeat(1,
		timed(&g.copyIn, "create", "--name", "first", "--workspace", repository),
		timed(&g.copyAgain, "create", "--name", "second", "--workspace", repository),
		do("exec", "first", "--", "sh", "-ec", changeOneInTen),
		timed(&g.list, "diff", "--name-only", "first"), want("/moved/", files/100),
		timed(&g.diff, "diff", "first"), want("+edited", edited),
		timed(&g.apply, "apply", "--yes", "first"),
		timed(&g.sync, "sync", "second"),
		do("exec", "second", "--", "sh", "-ec", "cat d*/d*/f*[1-8]0.txt | grep -x edited"), want("edited", edited),
		p.close,
		func() error { return l.do("sh", "-ec", `cd "$0"; git checkout -q .; git clean -qfd`, repository) },
	)
	return errors.Join(err, l.do("chmod", "-R", "u+rwX", p.home), os.RemoveAll(p.home))
}
