//go:build linux

// Command bench measures Paddock beside its peers. Times drift from run to run,
// so each result is a ratio to a peer measured in turn with it.
//
// To add measures, write a file whose init function calls register.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// group takes measures that share their set-up.
type group func(*lab) ([]result, error)

var groups = map[string]group{}

func register(name string, g group) { groups[name] = g }

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	all := slices.Sorted(maps.Keys(groups))
	rounds := flag.Int("n", 30, "rounds of each quick measure; slow ones take a sixth as many")
	paddockPath := flag.String("paddock", "bin/paddock", "the paddock command")
	runscPath := flag.String("runsc", ".tools/runsc/runsc", "the peer, with its sidecars in gvisor-bin beside it")
	flag.Usage = func() {
		fmt.Fprintf(os.Stderr, "Usage: bench [flags] [%s]...\n", strings.Join(all, "|"))
		flag.PrintDefaults()
	}
	flag.Parse()
	chosen := flag.Args()
	if len(chosen) == 0 {
		chosen = all
	}
	for _, name := range chosen {
		if groups[name] == nil {
			return fmt.Errorf("there is no group %q; the groups are %s", name, strings.Join(all, ", "))
		}
	}
	if *rounds < 1 {
		return errors.New("-n takes at least 1")
	}
	paddock, paddockErr := filepath.Abs(*paddockPath)
	runsc, runscErr := filepath.Abs(*runscPath)
	if err := errors.Join(paddockErr, runscErr); err != nil {
		return err
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var results []result
	var failures []error
	for _, name := range chosen {
		fmt.Fprintf(os.Stderr, "measuring %s\n", name)
		measured, err := inLab(ctx, programs{paddock, runsc}, *rounds, groups[name])
		results = append(results, measured...)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", name, err))
		}
	}
	return errors.Join(append(failures, report(os.Stdout, results))...)
}
