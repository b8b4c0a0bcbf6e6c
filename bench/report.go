//go:build linux

package main

import (
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"slices"
	"text/tabwriter"
	"time"

	"golang.org/x/sys/unix"
)

// samples are the values of one measure, a round each.
type samples []float64

// timed adds how many milliseconds work takes.
func (s *samples) timed(work func() error) error {
	began := time.Now()
	err := work()
	*s = append(*s, float64(time.Since(began))/float64(time.Millisecond))
	return err
}

func (s samples) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// p95 goes by nearest rank, so it is the largest of fewer than 20 samples.
func (s samples) p95() float64 {
	return slices.Sorted(slices.Values(s))[int(math.Ceil(0.95*float64(len(s))))-1]
}

// result is one row of the report.
type result struct {
	name, unit string
	ours       samples
	peerName   string
	peer       samples
	// The goal is a ratio of medians or else a median. Zero means none.
	maxRatio, maxValue float64
}

func (r result) ratio() float64 { return r.ours.median() / r.peer.median() }

func (r result) goal() string {
	verdict := map[bool]string{true: "met", false: "MISSED"}
	switch {
	case r.maxRatio > 0:
		return fmt.Sprintf("%g x: %s", r.maxRatio, verdict[r.ratio() <= r.maxRatio])
	case r.maxValue > 0:
		return fmt.Sprintf("%g %s: %s", r.maxValue, r.unit, verdict[r.ours.median() <= r.maxValue])
	default:
		return "-"
	}
}

func report(out io.Writer, results []result) error {
	var system unix.Utsname
	if err := unix.Uname(&system); err != nil {
		return err
	}
	fmt.Fprintf(out, "\nLinux %s, %s, %d CPUs, uid %d\n\n",
		unix.ByteSliceToString(system.Release[:]), runtime.GOARCH, runtime.NumCPU(), os.Geteuid())
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "MEASURE\tN\tMEDIAN\tP95\tPEER\tMEDIAN\tP95\tRATIO\tGOAL")
	for _, r := range results {
		figures := func(s samples) string { return fmt.Sprintf("%.1f %s\t%.1f", s.median(), r.unit, s.p95()) }
		beside := "-\t-\t-\t-"
		if len(r.peer) > 0 {
			beside = fmt.Sprintf("%s\t%s\t%.2f x", r.peerName, figures(r.peer), r.ratio())
		}
		fmt.Fprintf(table, "%s\t%d\t%s\t%s\t%s\n", r.name, len(r.ours), figures(r.ours), beside, r.goal())
	}
	return table.Flush()
}

// whole drops the results of rounds that did not all finish.
func whole(err error, results ...result) ([]result, error) {
	if err != nil {
		return nil, err
	}
	return results, nil
}
