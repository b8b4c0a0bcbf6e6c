package cli

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
)

func (a *app) reviewCommands() []*cobra.Command {
	return []*cobra.Command{a.diffCommand(), a.applyCommand(), a.syncCommand()}
}

// latestSandbox returns the newest sandbox made from this folder, or else from
// the nearest folder above it. If there is none, the error's kind is api.NotFound.
func (a *app) latestSandbox(ctx context.Context) (*api.Sandbox, error) {
	here, err := os.Getwd()
	if err != nil {
		return nil, fmt.Errorf("finding the current folder: %w", err)
	}
	sandboxes, err := a.client.List(ctx)
	if err != nil {
		return nil, err
	}
	var latest *api.Sandbox
	nearest := math.MaxInt
	for i, sandbox := range sandboxes {
		if sandbox.Workspace == nil || sandbox.State == api.Removing {
			continue
		}
		below, ok := pathWithin(string(sandbox.Workspace.Folder), here)
		if distance := len(path.Join("/", below)); ok && distance < nearest {
			latest, nearest = &sandboxes[i], distance
		}
	}
	if latest == nil {
		return nil, api.Errorf(api.NotFound, "no sandbox has a copy of %s", here).
			WithHint("`paddock run -- COMMAND` makes one, and keeps it if files changed. `paddock ls` lists all.")
	}
	return latest, nil
}

// pathWithin returns the way from folder down to name, with slashes, however either was reached.
func pathWithin(folder, name string) (string, bool) {
	for _, resolve := range []func(string) string{filepath.Clean, resolveLinks} {
		if below, err := filepath.Rel(resolve(folder), resolve(name)); err == nil && filepath.IsLocal(below) {
			return filepath.ToSlash(below), true
		}
	}
	return "", false
}

// resolveLinks follows the links in as much of an absolute path as exists.
func resolveLinks(name string) string {
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	}
	if parent := filepath.Dir(name); parent != name {
		return filepath.Join(resolveLinks(parent), filepath.Base(name))
	}
	return name
}

// reviewTarget is the meaning of the operands [ID] [PATH...].
type reviewTarget struct {
	*api.Sandbox
	paths []api.Text
	// notASandbox is set when the first operand was taken for a path because it named no sandbox.
	notASandbox error
}

func (t reviewTarget) folder() string { return string(t.Workspace.Folder) }

// findTarget also recovers any apply that was cut short in the sandbox's folder.
func (a *app) findTarget(cmd *cobra.Command, args []string) (target reviewTarget, err error) {
	ctx := cmd.Context()
	if len(args) > 0 && cmd.ArgsLenAtDash() != 0 && !strings.ContainsAny(args[0], `/\`) && strings.Trim(args[0], ".") != "" {
		target.Sandbox, err = a.client.Inspect(ctx, args[0])
		switch {
		case err == nil:
			args = args[1:]
		case api.IsKind(err, api.NotFound) && cmd.ArgsLenAtDash() < 0:
			target.notASandbox = err
		default:
			return target, err
		}
	}
	if target.Sandbox == nil {
		if target.Sandbox, err = a.latestSandbox(ctx); err != nil {
			return target, cmp.Or(a.recoverApplies(ctx, "."), target.notASandbox, err)
		}
	}
	if err := needCopy(target.Sandbox); err != nil {
		return target, err
	}
	for _, arg := range args {
		name, err := workspacePath(target.folder(), arg)
		if err != nil {
			return target, err
		}
		target.paths = append(target.paths, api.Text(name))
	}
	if needFolder(target.Sandbox) != nil {
		return target, nil
	}
	return target, a.recoverApplies(ctx, target.folder())
}

func needCopy(sandbox *api.Sandbox) error {
	switch {
	case sandbox.Workspace == nil:
		return api.Errorf(api.Conflict, "sandbox %s has no workspace", nameOrID(sandbox)).
			WithHint("Copy files in and out with `paddock cp`, or make a sandbox with --workspace DIR.")
	case sandbox.Workspace.Base == "":
		return api.Errorf(api.Conflict, "sandbox %s works on the live folder %s, so both sides are already the same", nameOrID(sandbox), sandbox.Workspace.Folder).
			WithHint("See what changed with `git diff` there.")
	default:
		return nil
	}
}

// workspacePath reads a path as git would: from the current folder, if that is
// in the project, and otherwise from the project's root.
func workspacePath(folder, arg string) (string, error) {
	name := filepath.ToSlash(arg)
	if filepath.IsAbs(arg) {
		if below, ok := pathWithin(folder, arg); ok {
			return below, nil
		}
	}
	if below, inGuest := strings.CutPrefix(name+"/", api.WorkspaceDir+"/"); inGuest {
		name = "./" + below
	} else if here, err := os.Getwd(); err == nil && !path.IsAbs(name) {
		from, _ := pathWithin(folder, here)
		name = path.Join(from, name)
	}
	if name = path.Clean(name); arg == "" || !filepath.IsLocal(name) {
		return "", api.Errorf(api.Invalid, "%q is not a path in the project %s", arg, folder)
	}
	return name, nil
}

// openReview's caller closes the review.
func (a *app) openReview(ctx context.Context, target reviewTarget) (*api.Review, error) {
	progress := a.startProgress("Reading the changes")
	review, err := a.client.OpenReview(ctx, target.ID, api.ReviewRequest{Paths: target.paths})
	progress.done()
	if err != nil {
		return nil, err
	}
	if err := checkPaths(target, review); err != nil {
		a.closeReview(ctx, target, review)
		return nil, err
	}
	return review, nil
}

// closeReview only frees space: a review that is left open expires.
func (a *app) closeReview(ctx context.Context, target reviewTarget, review *api.Review) {
	_ = a.client.CloseReview(context.WithoutCancel(ctx), target.ID, review.ID)
}

// checkPaths refuses a path that names nothing on the host and no change, as a mistyped one does.
func checkPaths(target reviewTarget, review *api.Review) error {
	for i, name := range target.paths {
		covers := func(file api.Text) bool { return strings.HasPrefix(string(file)+"/", string(name)+"/") }
		if _, err := os.Lstat(filepath.Join(target.folder(), string(name))); err == nil ||
			slices.ContainsFunc(review.Files, func(c api.Change) bool { return covers(c.Path) || covers(c.Source()) }) {
			continue
		}
		if i == 0 && target.notASandbox != nil {
			return api.Errorf(api.NotFound, "%w, and no such file has changed", target.notASandbox).
				WithHint("`paddock ls` lists the sandboxes, and `paddock diff --stat` the changes.")
		}
		return api.Errorf(api.NotFound, "sandbox %s has no change at %s", nameOrID(target.Sandbox), name).
			WithHint("List its changes with `paddock diff --stat %s`.", nameOrID(target.Sandbox))
	}
	return nil
}
