//go:build linux

package build

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/guestclient"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/internal/netlog"
)

// scriptPath is where a here-document that names its own interpreter is put.
const scriptPath = "/.paddock-script"

// execution is a RUN, ready for a sandbox.
type execution struct {
	argv    []string
	script  string // for scriptPath
	user    string
	network api.Network
	mounts  []*instructions.Mount

	// The rest is filled in with the mounts.
	env     []string
	volumes []api.VolumeMount
	// covered holds the paths, with no link in them, at which changes are not kept.
	covered []string
}

func (r *run) execute(ctx context.Context, s *state, next step, c *instructions.RunCommand) error {
	e := &execution{user: cmp.Or(next.user, s.config.User, "root"), network: r.request.Network.Clone()}
	e.argv, e.script = s.runLine(c.ShellDependantCmdLine)
	if len(e.argv) == 0 {
		return api.Errorf(api.Invalid, "RUN has no command")
	}
	if !next.literal {
		if e.mounts = instructions.GetMounts(c); instructions.GetNetwork(c) == instructions.NetworkNone {
			e.network.Allow, e.network.Secrets = nil, nil
		}
	}
	bound, err := r.hash(ctx, s, func(w *writer) error { return r.writeBinds(ctx, w, s, next, e) })
	if err != nil {
		return err
	}
	key := s.key("run", api.Texts(e.argv), api.Text(e.script), e.user, api.Texts(s.scope()), api.Text(s.config.WorkingDir), e.mounts, bound, e.grantedMounts())
	// A command that got by without something that it was refused might do better under other rules.
	keyIfBlocked := s.key(key, e.network)
	if found, err := r.recallStep(s, key, keyIfBlocked); found || err != nil {
		return err
	}
	blocked, err := r.runInSandbox(ctx, s, next, e)
	if err != nil {
		return err
	}
	if blocked {
		key = keyIfBlocked
	}
	return r.images.Remember(s.files, key)
}

// runLine returns a RUN's words and, if they run one, the script.
func (s *state) runLine(line instructions.ShellDependantCmdLine) (argv []string, script string) {
	if len(line.Files) == 0 || len(line.CmdLine) != 1 {
		return s.commandLine(line), ""
	}
	text := line.CmdLine[0]
	if only, _ := parser.ParseHeredoc(strings.TrimSpace(text)); only != nil && len(line.Files) == 1 {
		if text = line.Files[0].Data; line.Files[0].Chomp {
			text = parser.ChompHeredocContent(text)
		}
		if strings.HasPrefix(text, "#!") {
			return []string{scriptPath}, text
		}
	} else {
		for _, file := range line.Files {
			text += "\n" + file.Data + file.Name
		}
	}
	line.CmdLine = []string{text}
	return s.commandLine(line), ""
}

// runInSandbox moves the state on by what the command changes. It reports whether the network refused it anything.
func (r *run) runInSandbox(ctx context.Context, s *state, next step, e *execution) (blocked bool, err error) {
	root, err := r.rootFor(ctx, s, next, e)
	if err != nil {
		return false, err
	}
	unlock, err := r.takeCaches(ctx, e.volumes)
	if err != nil {
		return false, err
	}
	defer unlock()
	request := api.CreateRequest{Name: r.name, Image: r.request.Names[0], Limits: r.request.Limits, Network: e.network, Volumes: e.volumes}
	created, err := r.sandboxes.CreateForBuild(ctx, request, root)
	if err != nil {
		return false, err
	}
	defer func() { _ = r.sandboxes.Remove(context.WithoutCancel(ctx), created.ID, true) }() // or else the next daemon does
	var written []layer.Source
	if err = r.runCommand(ctx, created.ID, root, e); err == nil {
		written, root, err = r.sandboxes.StopForBuild(ctx, created.ID)
	}
	if blocked = r.reportBlocked(created.ID); err != nil {
		return blocked, err
	}
	return blocked, r.derive(ctx, s, next.text, func(out io.Writer) error { return packChanges(out, written, root, s.sources(), e.covered) })
}

// rootFor returns the state's files under a layer with the step's mounts. Unlike
// an ordinary sandbox's, it has no account or folder that the image lacks.
func (r *run) rootFor(ctx context.Context, s *state, next step, e *execution) (image.Image, error) {
	var user owner
	dir, err := r.unpack(ctx, s, func(w *writer) (err error) {
		if user, err = w.below.findRunner(e.user); err != nil {
			return err
		}
		return r.writeMounts(ctx, w, s, next, e)
	})
	root := image.Image{
		Layers: append([]string{dir}, s.layerDirs()...), Env: s.scope(), Workdir: s.absolute("."),
		Account: &image.Account{User: e.user, UID: uint32(user.uid), GID: uint32(user.gid)},
	}
	return root, err
}

func (r *run) runCommand(ctx context.Context, id string, root image.Image, e *execution) error {
	agent, release, err := r.sandboxes.RunningAgent(ctx, id)
	if err != nil {
		return err
	}
	defer release()
	command := api.Command{Argv: api.Texts(e.argv), Env: api.Texts(e.env), Workdir: api.Text(root.Workdir)}
	exit, err := agent.Run(ctx, command, guestclient.Streams{Stdout: output{r.job}, Stderr: output{r.job}})
	if now, gone := r.sandboxes.Inspect(id); gone == nil && now.Reason != "" && (err != nil || exit.Status != 0) {
		return api.Errorf(api.Exhausted, "the step's sandbox ended: %s", now.Reason)
	}
	switch {
	case err != nil:
		return err
	case exit.Reason != "" && exit.Status != 0:
		return api.Errorf(api.Invalid, "the command failed with status %d: %.500s", exit.Status, exit.Reason)
	case exit.Status != 0:
		return api.Errorf(api.Invalid, "the command failed with status %d", exit.Status)
	}
	return nil
}

// reportBlocked logs what the network refused a sandbox, which may be gone, and reports whether there was any.
func (r *run) reportBlocked(ref string) bool {
	dir := netlog.Dir(r.sandboxes.Dirs.Data)
	id, found := netlog.Find(dir, ref)
	if !found {
		return false
	}
	summary, err := netlog.Summarize(netlog.NewReader(dir, id, api.NetLogQuery{Verdict: api.NetDeny}))
	if err != nil {
		r.job.noticef("cannot read the network log: %v", err)
	}
	if len(summary.Blocked) > 0 {
		r.job.add(api.BuildEvent{Blocked: summary.Blocked})
	}
	return err != nil || len(summary.Blocked) > 0
}

// grantedMounts names the secret mounts that will have a file or a variable.
func (e *execution) grantedMounts() (ids []string) {
	for _, mount := range e.mounts {
		id := secretID(mount)
		if mount.Type == instructions.MountTypeSecret && slices.ContainsFunc(e.network.Secrets, func(g api.SecretGrant) bool { return g.Name == id }) {
			ids = append(ids, id)
		}
	}
	return ids
}
