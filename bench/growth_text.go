//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/batch"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/devcontainer"
	"github.com/paddock-sandbox/paddock/internal/ignore"
)

const usualTextBytes = 100_000

func init() { register("tenfold-text", measureTextGrowth) }

// awkwardText is a file that a project may bring, of the shape that is hardest on its parser.
type awkwardText struct {
	name                string
	before, each, after string // a # in each stands for its number
	read                func(path, text string) error
}

func (a awkwardText) ofSize(size int) string {
	text := []byte(a.before)
	for i := 0; len(text) < size; i++ {
		text = append(text, strings.ReplaceAll(a.each, "#", fmt.Sprint(i))...)
	}
	return string(text) + a.after
}

func awkwardTexts() []awkwardText {
	settings := func(path, _ string) error { _, err := config.Load("/nonexistent", filepath.Dir(path)); return err }
	variables := func(path, _ string) error { _, err := config.ReadEnvFile(path); return err }
	tasks := func(path, _ string) error {
		_, err := batch.ReadTasks(path, func(*batch.Task) error { return nil })
		return err
	}
	container := func(path, text string) error {
		_, err := devcontainer.Parse(path, text, devcontainer.Local{})
		return err
	}
	rules := func(_, text string) error { ignore.Rebase([]byte(text), "a/a/a"); return nil }
	refused := func(read func(path, text string) error) func(path, text string) error {
		return func(path, text string) error {
			if read(path, text) == nil {
				return fmt.Errorf("%.20q was not refused", text)
			}
			return nil
		}
	}
	return []awkwardText{
		{"paddock.toml, one list", "env = [", `"A#",`, "]", settings},
		{"paddock.toml, too many keys", "[env]\n", "A#=1\n", "", refused(settings)},
		{"paddock.toml, nested lists", "env = ", "[", "", refused(settings)},
		{"paddock.toml, nested keys", "", "a.", "a = 1", refused(settings)},
		{"env file", "", "A#=' '\n", "", variables},
		{"tasks", "", `{"command": "true"}` + "\n", "", tasks},
		{"devcontainer.json, variables", `{"image": "a`, "${env:A#}", `"}`, container},
		{"devcontainer.json, nested", "", "[", "", refused(container)},
		{".gitignore, one pattern", "", "**/a/", "b", rules},
	}
}

func measureTextGrowth(l *lab) (results []result, err error) {
	path := filepath.Join(l.dir, config.FileName)
	for _, awkward := range awkwardTexts() {
		g := growth{step: awkward.name}
		timed := func(size int) func() error {
			text := awkward.ofSize(size)
			return func() error {
				if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
					return err
				}
				return g.at(size > usualTextBytes).timed(func() error { return awkward.read(path, text) })
			}
		}
		if err := repeat(l.slowRounds(), timed(usualTextBytes), timed(10*usualTextBytes)); err != nil {
			return results, fmt.Errorf("%s: %w", awkward.name, err)
		}
		results = append(results, growthResults("100 kB", "1 MB", &g)...)
	}
	return results, nil
}
