// Package project is the client's side of a workspace. It chooses what of a
// folder goes into a sandbox, builds the git repository that goes with it, and
// carries commits both ways.
package project

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/hostgit"
	"github.com/paddock-sandbox/paddock/internal/paths"
)

// spareEntries is room for the untracked files of most projects.
const spareEntries = 256

// Options says what to scan.
type Options struct {
	Folder string
	// Include and Exclude are patterns as in a .gitignore at Folder. Exclude wins.
	Include, Exclude []string
	// Private lists folders that no pattern brings in: Paddock's own.
	Private []string
}

// Project is a scanned folder. Close it after use.
type Project struct {
	// Folder is absolute, and holds no links.
	Folder string

	root *os.Root
	// current is the folder of the file that was last sent, kept open for its neighbours.
	current struct {
		name string
		root *os.Root
	}
	rules   *rules
	private []fs.FileInfo
	began   time.Time
	// listings holds the folders that are being read ahead of the walk.
	listings map[string]listing
	// openFiles are kept until Close.
	openFiles []*os.File

	entries      []api.ManifestEntry
	rewritten    map[api.Text][]byte // files whose content differs in the sandbox
	dependencies []api.Text
	leftOut      []api.Text
	ignoreRules  []byte
	config       hostgit.Config // what holds at the folder's root
	repositories []*repository
	notices      notices
}

// Scan walks a folder and chooses what a sandbox gets. It changes nothing there.
func Scan(ctx context.Context, options Options) (*Project, error) {
	p, err := open(options)
	if err != nil {
		return nil, err
	}
	if err := p.scan(ctx); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Project) scan(ctx context.Context) error {
	top, err := p.topScope(ctx)
	if err != nil {
		return err
	}
	if top.repo != nil {
		p.entries = make([]api.ManifestEntry, 0, len(top.repo.files)+len(top.repo.folders)+spareEntries)
	}
	defer p.readAhead(top.repo)()
	children, err := p.readFolder("")
	if err != nil {
		return api.Errorf(api.Invalid, "the workspace cannot be read: %w", err)
	}
	return p.walk(ctx, "", children, top)
}

func open(options Options) (*Project, error) {
	folder, err := Resolve(options.Folder)
	if err != nil {
		return nil, err
	}
	if holdsHome(folder) {
		return nil, api.Errorf(api.Denied, "%s is not a project: it is or holds a home folder, whose keys would go into the sandbox", folder).
			WithHint("Change to a project's folder, name one with --workspace DIR, or use --no-workspace.")
	}
	p := &Project{Folder: folder, began: time.Now(), rewritten: map[api.Text][]byte{}}
	if err := p.notePrivate(options.Private); err != nil {
		return nil, err
	}
	if err := p.noteKeyFolders(); err != nil {
		return nil, err
	}
	if p.rules, err = newRules(folder, options); err != nil {
		return nil, err
	}
	if p.root, err = os.OpenRoot(folder); err != nil {
		return nil, api.Errorf(api.Invalid, "the workspace cannot be read: %w", err)
	}
	return p, nil
}

// Resolve returns the name under which sandboxes know a folder: absolute, with no links.
func Resolve(folder string) (string, error) {
	absolute, err := filepath.Abs(folder)
	if err != nil {
		return "", api.Errorf(api.Invalid, "the current folder cannot be found: %w", err)
	}
	resolved, err := filepath.EvalSymlinks(absolute)
	if errors.Is(err, fs.ErrNotExist) {
		return "", api.Errorf(api.NotFound, "the workspace folder %s does not exist", absolute).
			WithHint("Name an existing folder with --workspace, or use --no-workspace.")
	}
	if err != nil {
		return "", api.Errorf(api.Invalid, "the workspace cannot be read: %w", err)
	}
	if info, err := os.Stat(resolved); err != nil || !info.IsDir() {
		return "", api.Errorf(api.Invalid, "the workspace %s is not a folder", absolute).
			WithHint("Name the folder that holds it, or copy one file with `paddock cp`.")
	}
	return resolved, nil
}

// holdsHome reports whether folder is the user's home, another's, or above one.
func holdsHome(folder string) bool {
	switch filepath.ToSlash(filepath.Dir(folder)) {
	case filepath.ToSlash(folder), "/home", "/Users":
		return true
	}
	homes := []string{"/home", "/Users", "/root"}
	if home, err := os.UserHomeDir(); err == nil {
		homes = append(homes, home)
	}
	for _, home := range homes {
		if home, err := filepath.EvalSymlinks(home); err == nil {
			if _, ok := hostgit.Within(folder, home); ok {
				return true
			}
		}
	}
	return false
}

func (p *Project) notePrivate(dirs []string) error {
	for _, dir := range dirs {
		dir, err := filepath.EvalSymlinks(dir)
		if err != nil {
			continue // nothing is there to protect
		}
		if _, ok := hostgit.Within(dir, p.Folder); ok {
			return api.Errorf(api.Denied, "%s is part of Paddock's own folder, which no sandbox may see", p.Folder).
				WithHint("Keep projects outside %s, or move Paddock's state with PADDOCK_HOME.", dir)
		}
		if info, err := os.Stat(dir); err == nil {
			p.private = append(p.private, info)
		}
	}
	return nil
}

// noteKeyFolders refuses a workspace such as ~/.ssh, and keeps gh's login out of one such as ~/.config.
func (p *Project) noteKeyFolders() error {
	home, _ := os.UserHomeDir()
	for _, name := range paths.KeyFolders {
		dir := paths.Real(filepath.Join(home, name))
		info, err := os.Stat(dir)
		if home == "" || err != nil {
			continue
		}
		if _, inside := hostgit.Within(dir, p.Folder); inside {
			return api.Errorf(api.Denied, "%s is not a project: the keys in ~/%s would go into the sandbox", p.Folder, name).
				WithHint("Change to a project's folder, or use --no-workspace. To show a path on purpose, add --share PATH.")
		}
		p.private = append(p.private, info)
	}
	return nil
}

// Close deletes what the scan kept on the side.
func (p *Project) Close() {
	_ = p.root.Close()
	p.closeCurrent()
	for _, file := range p.openFiles {
		_ = file.Close()
	}
	for _, r := range p.repositories {
		r.git.Close()
	}
}

// Env returns the variables that the sandbox needs for this project: with no
// repository to hold the user's git name and address, they carry them.
func (p *Project) Env() []api.Text {
	if len(p.repositories) > 0 && p.repositories[0].path == "" {
		return nil
	}
	var env []api.Text
	for _, field := range [][2]string{{"user.name", "NAME"}, {"user.email", "EMAIL"}} {
		if value := p.config.Get(field[0]); value != "" {
			for _, role := range []string{"AUTHOR", "COMMITTER"} {
				env = append(env, api.Text(fmt.Sprintf("GIT_%s_%s=%s", role, field[1], value)))
			}
		}
	}
	return env
}

func (p *Project) hostPath(name string) string {
	return filepath.Join(p.Folder, filepath.FromSlash(name))
}

// join is path.Join for names that are clean already, and either of which may be empty.
func join(dir, name string) string {
	if dir == "" || name == "" {
		return dir + name
	}
	return dir + "/" + name
}
