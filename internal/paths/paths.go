// Package paths says where Paddock keeps its files and finds its helper programs.
package paths

import (
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/api"
)

// Dirs are the folders of one installation.
type Dirs struct {
	Data   string // database, sandboxes, images, log and socket
	Config string // the user's settings and approvals
}

// Default follows PADDOCK_HOME, or else the XDG variables.
func Default() (Dirs, error) {
	if home := os.Getenv("PADDOCK_HOME"); home != "" {
		abs, err := filepath.Abs(home)
		return Dirs{Data: abs, Config: abs}, err
	}
	data, err := xdg("XDG_DATA_HOME", ".local/share")
	if err != nil {
		return Dirs{}, err
	}
	config, err := xdg("XDG_CONFIG_HOME", ".config")
	return Dirs{Data: data, Config: config}, err
}

func xdg(variable, fallback string) (string, error) {
	if dir := os.Getenv(variable); filepath.IsAbs(dir) {
		return filepath.Join(dir, "paddock"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", api.Errorf(api.Invalid, "there is no folder for Paddock's state: %w", err).
			WithHint("Set PADDOCK_HOME to a folder that you can write.")
	}
	return filepath.Join(home, fallback, "paddock"), nil
}

// Socket is where the daemon listens. The path may be too long for a socket
// address: use package unixsock.
func (d Dirs) Socket() string { return filepath.Join(d.Data, "daemon.sock") }

// Log is the daemon's log file.
func (d Dirs) Log() string { return filepath.Join(d.Data, "daemon.log") }

// Helper finds one of Paddock's other programs: beside this one, as in a build
// folder, or in ../libexec/paddock, as installed. A program that uses the Go
// client has neither, so the paddock command on PATH is tried as a start too.
func Helper(name string) (string, error) {
	var anchors []string
	if self, err := os.Executable(); err == nil {
		anchors = append(anchors, self)
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if filepath.IsAbs(dir) {
			anchors = append(anchors, filepath.Join(dir, "paddock"))
		}
	}
	for _, anchor := range anchors {
		anchor, err := filepath.EvalSymlinks(anchor)
		if err != nil {
			continue
		}
		for _, dir := range []string{".", "../libexec/paddock"} {
			path := filepath.Join(filepath.Dir(anchor), dir, name)
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
				return path, nil
			}
		}
	}
	return "", api.Errorf(api.Unsupported, "the helper program %s is missing", name).
		WithHint("Build it with `make`, or install all of Paddock with `make install`.")
}
