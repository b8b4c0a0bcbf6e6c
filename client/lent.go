package client

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/api"
)

// A sandbox's record names its folder on this machine, and the patterns that chose its files. A remote
// host could name any. So this machine notes what it has given each host, and acts on nothing else.

const lentFolder = "lent.v1"

// lentNote is an empty file for the patterns, in a folder for the host and the project.
func (c *Client) lentNote(w *api.Workspace) string {
	digest := func(values ...any) string { return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", values))) }
	return filepath.Join(c.dirs.Data, lentFolder, digest(c.link.Address.String(), string(w.Folder)), digest(w.Include, w.Exclude))
}

// Lend notes that the user has given a project to this client's host. It does nothing for the local one.
func (c *Client) Lend(w *api.Workspace) error {
	if !c.IsRemote() || w.Folder == "" {
		return nil
	}
	note := c.lentNote(w)
	if err := errors.Join(os.MkdirAll(filepath.Dir(note), 0o700), os.WriteFile(note, nil, 0o600)); err != nil {
		return fmt.Errorf("noting that %s has a copy of %s: %w", c.link.Address, w.Folder, err)
	}
	return nil
}

// CheckApply fails unless this host's changes may be written to the folder that it names.
func (c *Client) CheckApply(w *api.Workspace) error {
	if !c.IsRemote() {
		return nil
	}
	return c.checkLent(filepath.Dir(c.lentNote(w)), w, "")
}

// CheckSync fails unless this host may be sent the folder that it names, chosen by the patterns that it names.
func (c *Client) CheckSync(w *api.Workspace) error {
	if err := c.CheckApply(w); err != nil || !c.IsRemote() {
		return err
	}
	return c.checkLent(c.lentNote(w), w, fmt.Sprintf(" with include %.200q and exclude %.200q", w.Include, w.Exclude))
}

func (c *Client) checkLent(note string, w *api.Workspace, how string) error {
	if _, err := os.Stat(note); err == nil {
		return nil
	}
	return api.Errorf(api.Denied, "%s names the folder %.500q%s, which this machine has not sent it", c.link.Address, string(w.Folder), how).
		WithHint("If that is your project, send it once, with `paddock run -- true` in that folder. Then try again.")
}

// passOn trusts another host with as much of a project as this one is trusted with.
func (c *Client) passOn(w api.Workspace, to *Client) error {
	if c.CheckSync(&w) != nil {
		return nil //nolint:nilerr // the sandbox may move all the same
	}
	return to.Lend(&w)
}
