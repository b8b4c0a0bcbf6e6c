//go:build linux

package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/netlog"
)

const (
	usualLogEntries = 100_000
	// One entry in deniedShare is a refusal, and one in recentShare is of the last hour.
	deniedShare, recentShare = 10, 100
	loggedHosts              = 500
)

func init() { register("tenfold-log", measureLogGrowth) }

func measureLogGrowth(l *lab) ([]result, error) {
	p, err := l.newPaddock()
	if err != nil {
		return nil, err
	}
	all, denied, recent, suggest := growth{step: "net log"}, growth{step: "net log --denied"}, growth{step: "net log --since"}, growth{step: "net suggest"}
	var steps []func() error
	for _, entries := range []int{usualLogEntries, 10 * usualLogEntries} {
		id, err := p.cli("create")
		if err == nil {
			_, err = p.cli("stop", id)
		}
		if err := errors.Join(err, fillLog(filepath.Join(netlog.Dir(p.home), id), entries)); err != nil {
			return nil, err
		}
		timed := func(step *growth, lines int, args ...string) func() error {
			return func() error {
				return step.at(entries > usualLogEntries).timed(func() error { return p.wantLines(lines, append(args, id)...) })
			}
		}
		steps = append(steps,
			timed(&all, entries, "net", "log"),
			timed(&denied, entries/deniedShare, "net", "log", "--denied"),
			timed(&recent, entries/recentShare, "net", "log", "--since", "1h"),
			timed(&suggest, loggedHosts*(deniedShare-1)/deniedShare+2, "net", "suggest", "--used"),
		)
	}
	return whole(repeat(max(1, l.rounds/10), steps...), growthResults("100,000", "a million entries", &all, &denied, &recent, &suggest)...)
}

// fillLog writes a log's first segment itself, since the gateway keeps fewer entries than this.
func fillLog(dir string, entries int) error {
	file, err := os.Create(filepath.Join(dir, "00000001.jsonl"))
	if err != nil {
		return err
	}
	out, now := bufio.NewWriter(file), time.Now().UTC()
	encoder := json.NewEncoder(out)
	for i := 0; i < entries && err == nil; i++ {
		event := api.NetEvent{
			Time: now, Kind: api.NetRequest, Host: fmt.Sprintf("host%d.example.com", i%loggedHosts), Port: 443,
			Verdict: api.NetAllow, Rule: "*.example.com", Method: "GET", Path: fmt.Sprint("/items/", i), Status: 200,
		}
		if i%deniedShare == 0 {
			event.Verdict = api.NetDeny
		}
		if i < entries-entries/recentShare {
			event.Time = now.AddDate(0, 0, -1)
		}
		err = encoder.Encode(event)
	}
	return errors.Join(err, out.Flush(), file.Close())
}

type lineCounter int

func (c *lineCounter) Write(data []byte) (int, error) {
	*c += lineCounter(bytes.Count(data, []byte{'\n'}))
	return len(data), nil
}

func (p *paddock) wantLines(want int, args ...string) error {
	var got lineCounter
	cmd := p.cliCommand(args...)
	cmd.Stdout = &got
	if _, err := output(cmd); err != nil || int(got) == want {
		return err
	}
	return fmt.Errorf("%s printed %d lines, and not %d", cmd, got, want)
}
