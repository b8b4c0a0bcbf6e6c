//go:build linux

package guest

import (
	"cmp"
	"errors"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

const (
	defaultPath   = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	maxIDBytes    = 64
	maxTimeoutMS  = 1 << 42 // over a century, and within a time.Duration
	maxShownBytes = 1024    // of a command line in a listing
)

// plan is a command with all its defaults filled in.
type plan struct {
	api.Command
	user   account
	folder string
	argv   []string
	env    environment
	// These are set for a shared process.
	shared    *wire.Shared
	listeners []*attachment
}

func (a *Agent) plan(command api.Command) (*plan, error) {
	if err := validate(command); err != nil {
		return nil, err
	}
	user, err := a.account(command.User)
	if err != nil {
		return nil, err
	}
	p := &plan{Command: command, user: user, argv: api.Strings(command.Argv)}
	p.folder = path.Clean(wire.ResolvePath(string(command.Workdir), a.startingFolder(user), user.home))
	if command.Shell {
		p.argv = slices.Insert(p.argv, 0, interactiveShell(user))
	}

	p.env.add("PATH=" + defaultPath)
	if command.Terminal != nil {
		p.env.add("TERM=xterm-256color")
	}
	identity := []string{"HOME=" + user.home, "USER=" + user.name, "LOGNAME=" + user.name, "SHELL=" + user.shell}
	p.env.add(api.Strings(command.FallbackEnv)...)
	p.env.add(identity...)
	p.env.add(api.Strings(a.currentConfig().Env)...)
	if command.User != "" && user.name != cmp.Or(a.config.User, api.DefaultUser) {
		p.env.add(identity...) // the sandbox's own values describe the default user
	}
	p.env.add("PWD=" + p.folder)
	p.env.add(api.Strings(command.Env)...)
	return p, nil
}

func validate(command api.Command) error {
	isOdd := func(r rune) bool {
		return !strings.ContainsRune("-_0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ", r)
	}
	switch {
	case command.ID == "" || len(command.ID) > maxIDBytes || strings.ContainsFunc(command.ID, isOdd):
		return api.Errorf(api.Invalid, "a process id is 1 to %d letters, digits, - and _", maxIDBytes)
	case len(command.Argv) == 0 && !command.Shell:
		return api.Errorf(api.Invalid, "no command was given")
	case command.TimeoutMS < 0 || command.TimeoutMS > maxTimeoutMS:
		return api.Errorf(api.Invalid, "a timeout of %d ms is out of range", command.TimeoutMS)
	}
	env := slices.Concat(command.Env, command.FallbackEnv)
	for _, pair := range env {
		if strings.Index(string(pair), "=") < 1 {
			return api.Errorf(api.Invalid, "an environment variable must be given as NAME=value")
		}
	}
	for _, text := range slices.Concat(command.Argv, env, []api.Text{command.Workdir}) {
		if strings.Contains(string(text), "\x00") {
			return api.Errorf(api.Invalid, "an argument, variable or folder cannot hold a NUL byte")
		}
	}
	return nil
}

// startingFolder falls back when a folder is gone, so that a shell can still be had.
func (a *Agent) startingFolder(user account) string {
	for _, folder := range []string{string(a.currentConfig().Workdir), user.home} {
		if info, err := os.Stat(folder); err == nil && info.IsDir() {
			return folder
		}
	}
	return "/"
}

func interactiveShell(user account) string {
	for _, shell := range []string{user.shell, "/bin/bash"} {
		if name := path.Base(shell); name != "nologin" && name != "false" && isProgram(shell) == nil {
			return shell
		}
	}
	return "/bin/sh"
}

// environment is NAME=value pairs, each name once.
type environment struct {
	pairs []string
	index map[string]int
}

func (e *environment) add(pairs ...string) {
	if e.index == nil {
		e.index = map[string]int{}
	}
	for _, pair := range pairs {
		name, _, _ := strings.Cut(pair, "=")
		if i, ok := e.index[name]; ok {
			e.pairs[i] = pair
			continue
		}
		e.index[name] = len(e.pairs)
		e.pairs = append(e.pairs, pair)
	}
}

func (e *environment) searchPath() string {
	return strings.TrimPrefix(e.pairs[e.index["PATH"]], "PATH=")
}

// findProgram searches the command's own PATH, as a shell would.
func (p *plan) findProgram() (string, error) {
	name := p.argv[0]
	if strings.Contains(name, "/") {
		return name, isProgram(p.inFolder(name))
	}
	var failure error = syscall.ENOENT
	for folder := range strings.SplitSeq(p.env.searchPath(), ":") {
		candidate := p.inFolder(cmp.Or(folder, ".") + "/" + name)
		err := isProgram(candidate)
		if err == nil {
			return candidate, nil
		}
		if errors.Is(err, syscall.EACCES) {
			failure = err
		}
	}
	return "", failure
}

func (p *plan) inFolder(file string) string {
	if path.IsAbs(file) {
		return file
	}
	return p.folder + "/" + file
}

func isProgram(file string) error {
	var status syscall.Stat_t
	switch err := syscall.Stat(file, &status); {
	case err != nil:
		return err
	case status.Mode&syscall.S_IFMT == syscall.S_IFDIR:
		return syscall.EISDIR
	case status.Mode&0o111 == 0:
		return syscall.EACCES
	}
	return nil
}

// shownArgv keeps a listing of many long commands within one frame.
func (p *plan) shownArgv() (shown []api.Text) {
	room := maxShownBytes
	for _, arg := range p.argv {
		if len(arg) >= room {
			return append(shown, api.Text(strings.ToValidUTF8(arg[:room], "")+"..."))
		}
		shown = append(shown, api.Text(arg))
		room -= len(arg) + 1
	}
	return shown
}
