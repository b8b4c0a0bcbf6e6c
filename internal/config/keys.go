// Package config holds the settings of a new sandbox. Each is both a flag and
// a key of paddock.toml, and is declared once, in this file.
//
// The user's file and the command line are trusted. A project's file is not:
// it came with the project, and an agent can edit it.
package config

import (
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
)

// Key is one setting.
type Key struct {
	Name  string
	Short string // the flag's one-letter form
	Usage string // a `quoted` word names the value, as in package pflag
	// Bare is the value of a flag given without one. Such a flag needs "=" before a value.
	Bare    string
	Choices []string // offered by shell completion
	List    bool     // values add up; otherwise the last one counts
	RunOnly bool     // of no use to create

	// parse checks a value and returns its standard form. Relative paths start at dir.
	parse func(text, dir string) (string, error)
	// fallback is the value that counts when none is set.
	fallback string
	// harmless reports whether a project may set value without approval, where
	// the user's own is usual. If it is nil, the key always needs approval.
	harmless func(value, usual string) bool
	// restricts marks a key that takes back part of what others grant. An
	// approval covers it too, or removing it would widen access unnoticed.
	restricts bool
	// hostPath marks a key whose value is a path on the host. An approval covers where it leads.
	hostPath bool
}

// Keys lists every key, in the order that help shows them.
var Keys = []*Key{
	Image, Isolation, CPUs, Memory, Disk, PIDs, Timeout, OnTimeout, Idle, Env, EnvFile, Share, Volume,
	Workspace, NoWorkspace, Mount, Include, Exclude, User, Workdir,
	Allow, Deny, Secret, ExposeKeys,
	Setup, SetupAllow, SetupSecret, SetupInput, SetupAgain, Agent, Label,
}

// The keys.
var (
	Image = &Key{Name: "image", Usage: "`IMAGE` to start from (default host: this machine's programs)",
		parse: parseWord, fallback: "host", harmless: unchanged}
	Isolation = &Key{Name: "isolation", Usage: "`TIER` of isolation: process, container, gvisor (default) or microvm",
		Choices: tiers, parse: oneOf(tiers), fallback: "gvisor", harmless: noWeaker}

	// The daemon fits the default limits to its machine. These fallbacks are
	// only the most that a project may set unasked; the default is all CPUs.
	CPUs = &Key{Name: "cpus", Usage: "use at most `N` processors, such as 2 or 0.5",
		parse: parseCPUs, fallback: strconv.Itoa(maxCPUs), harmless: noHigher(parseFloat)}
	Memory = &Key{Name: "memory", Usage: "use at most `SIZE` of memory, such as 512M or 4G",
		parse: parseSize, fallback: "4G", harmless: noHigher(sizeBytes)}
	Disk = &Key{Name: "disk", Usage: "write at most `SIZE` to disk",
		parse: parseSize, fallback: "10G", harmless: noHigher(sizeBytes)}
	PIDs = &Key{Name: "pids", Usage: "run at most `N` processes and threads",
		parse: parseCount, fallback: "2048", harmless: noHigher(parseFloat)}
	Timeout = &Key{Name: "timeout", Usage: "stop after `DURATION`, such as 90s or 2h; files are kept",
		parse: parseDuration, fallback: "0s", harmless: noLonger}
	OnTimeout = &Key{Name: "on-timeout", Usage: "what the timeout does: `ACTION` is kill (files are kept) or pause",
		Choices: timeoutActions, parse: oneOf(timeoutActions), fallback: api.OnTimeoutKill, harmless: either(api.OnTimeoutKill)}
	Idle = &Key{Name: "idle", Usage: "pause after `DURATION` with no calls, traffic or CPU use (default 1m; none for never)",
		parse: parseDuration, fallback: "1m0s", harmless: always}

	EnvFile = &Key{Name: "env-file", Usage: "read variables from `FILE`", List: true, parse: parsePath, hostPath: true}
	Env     = &Key{Name: "env", Short: "e", Usage: "set `NAME=VALUE`; NAME alone passes your own value in",
		List: true, parse: parseVariable, harmless: literalVariable}
	Share = &Key{Name: "share", Usage: "show the host's `PATH` at the same path; PATH:rw to allow writes",
		List: true, parse: parseShare, hostPath: true}

	Workspace   = &Key{Name: "workspace", Usage: "put a copy of `DIR` at /workspace", parse: parsePath, hostPath: true}
	NoWorkspace = &Key{Name: "no-workspace", Usage: "start with an empty /workspace", Bare: "true",
		parse: parseBool, fallback: "false", harmless: either("true")}
	Mount = &Key{Name: "mount", Usage: "work on the live folder, not a copy; --mount=ro forbids writes", Bare: "rw",
		Choices: mountModes, parse: parseMount, fallback: "off", harmless: either("off")}
	Include = &Key{Name: "include", Usage: "also take ignored files that match `PATTERN`, such as .env",
		List: true, parse: parseWord}
	Exclude = &Key{Name: "exclude", Usage: "leave out files that match `PATTERN`",
		List: true, parse: parseWord, harmless: notNegated, restricts: true}

	// The user and the folder are the guest's own business: its root is not trusted either.
	User = &Key{Name: "user", Short: "u", Usage: "run the command as `USER` (default: the image's, or " + api.DefaultUser + ")",
		RunOnly: true, parse: parseWord, harmless: always}
	Workdir = &Key{Name: "workdir", Short: "w", Usage: "run the command in `DIR` of the sandbox",
		RunOnly: true, parse: parseWord, harmless: always}
)

var tiers = api.Tiers

var timeoutActions = []string{api.OnTimeoutKill, api.OnTimeoutPause}

var mountModes = []string{"rw", "ro", "off"}

func always(_, _ string) bool { return true }

func unchanged(value, usual string) bool { return value == usual }

// either allows the user's own value and the safest one.
func either(safest string) func(value, usual string) bool {
	return func(value, usual string) bool { return value == safest || value == usual }
}

func noWeaker(value, usual string) bool {
	return slices.Index(tiers, value) >= slices.Index(tiers, usual)
}

func noHigher[N int64 | float64](number func(string) (N, error)) func(value, usual string) bool {
	return func(value, usual string) bool {
		asked, askedErr := number(value)
		ceiling, ceilingErr := number(usual)
		return askedErr == nil && ceilingErr == nil && asked <= ceiling
	}
}

// noLonger knows that a timeout of zero is the longest of all.
func noLonger(value, usual string) bool {
	asked, ceiling := duration(value), duration(usual)
	return ceiling == 0 || asked > 0 && asked <= ceiling
}

func literalVariable(value, _ string) bool { return strings.Contains(value, "=") }

// notNegated catches "!name", which undoes an earlier exclusion.
func notNegated(value, _ string) bool { return !strings.HasPrefix(value, "!") }

func parseFloat(text string) (float64, error) { return strconv.ParseFloat(text, 64) }
