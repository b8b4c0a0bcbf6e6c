package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/batch"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/keylike"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

const (
	maxBatchJobs = 10_000
	// drainGrace is how long running tasks have to finish after Ctrl-C.
	drainGrace = 5 * time.Second
)

// batchKeys are the settings that a batch takes as defaults for its tasks.
var batchKeys = []*config.Key{
	config.Image, config.Isolation, config.CPUs, config.Memory, config.Disk, config.PIDs, config.Timeout,
	config.Allow, config.Deny, config.Secret, config.Label,
}

type batchRun struct {
	*app
	results       string
	jobs, retries int
	given         config.Settings
}

func (a *app) batchCommand() *cobra.Command {
	b := &batchRun{app: a}
	cmd := &cobra.Command{
		Use:   "batch [flags] TASKS.jsonl",
		Short: "Run a file of tasks, each in a fresh sandbox",
		Long: `Run each line of a file as a task, in a fresh sandbox, as many at once as the host holds:

  {"id": "sum", "image": "base", "files": {"sum.py": "print(1+2)"}, "command": "python3 sum.py >out",
   "check": "grep -x 3 out", "limits": {"memory": "1G", "timeout": "5m"}, "policy": {"allow": ["@pypi"]}}

Each task gets one line in the results file. Run the same command again to go on after
an interruption. A task is tried again only if Paddock failed, never if the task did.
The flags for sandboxes are defaults for the tasks; without any, the timeout is 1h.

The status is 0 if all passed, 1 if some failed, and 125 if some could not be judged.`,
		Example: `  paddock batch tasks.jsonl                       # writes tasks.results.jsonl
  paddock batch -j 4 --timeout 10m --results try2.jsonl tasks.jsonl`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
		RunE: func(cmd *cobra.Command, args []string) error {
			if b.jobs < 0 || b.jobs > maxBatchJobs || b.retries < 0 {
				return badUsage{api.Errorf(api.Invalid, "--jobs takes a number up to %d, and --retries one from 0", maxBatchJobs)}
			}
			return b.run(cmd.Context(), args[0])
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&b.results, "results", "", "keep the results in `FILE` (default: TASKS.results.jsonl)")
	flags.IntVarP(&b.jobs, "jobs", "j", 0, "run `N` tasks at once (default: as many as the host holds)")
	flags.IntVar(&b.retries, "retries", 2, "try a task up to `N` more times when Paddock fails")
	for _, key := range batchKeys {
		flags.Var(&settingFlag{key, &b.given}, key.Name, key.Usage)
	}
	return cmd
}

func (b *batchRun) run(ctx context.Context, path string) error {
	tasks, err := b.readTasks(ctx, path)
	if err != nil {
		return err
	}
	results, err := batch.OpenResults(cmp.Or(b.results, strings.TrimSuffix(path, filepath.Ext(path))+".results.jsonl"), tasks)
	if err != nil {
		return err
	}
	defer results.Close()
	if done := len(results.Earlier); done > 0 {
		b.sayf("%d of %d tasks have their result in %s already", done, len(tasks), results.Path)
	}
	// A reader that goes away, as head does, must not strand the sandboxes.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	drain, interrupted := catchInterrupt(ctx)
	running, giveUp := context.WithCancel(client.WithNotices(ctx, func(string) {})) // waits are the rule here
	defer giveUp()
	context.AfterFunc(drain, func() { time.AfterFunc(drainGrace, giveUp) })

	board := b.startBoard(len(tasks), results.Earlier)
	stopSaying := context.AfterFunc(drain, func() { board.say(fmt.Sprintf("stopping; the running tasks have %s to finish", drainGrace)) })
	err = (&batch.Batch{
		Client: b.client, Results: results, Jobs: b.jobs, Retries: b.retries, HostTools: toolsFor(b.client),
		FetchImage: b.fetchImage, Running: board.addRunning, Finished: board.addResult,
	}).Run(running, drain, tasks)
	stopSaying()
	return cmp.Or(err, interrupted(), board.finish(results.Path))
}

// readTasks checks all that can be checked without a sandbox, and lays each task over the defaults.
func (b *batchRun) readTasks(ctx context.Context, path string) ([]*batch.Task, error) {
	files, err := loadConfig("")
	if err != nil {
		return nil, err
	}
	own := slices.DeleteFunc(files.User, func(s config.Setting) bool { return !slices.Contains(batchKeys, s.Key) })
	defaults := config.Settings{{Key: config.Timeout, Value: time.Hour.String()}}.Merge(own).Merge(b.given)
	secrets := sync.OnceValues(func() ([]api.Secret, error) { return b.client.Secrets(ctx) })
	presets, grants, snapshotTiers := map[string]api.Preset{}, map[string]api.SecretGrant{}, map[string]string{}
	tasks, err := batch.ReadTasks(path, func(task *batch.Task) error {
		task.Settings = defaults.Merge(task.Settings)
		request := task.Request()
		if _, known := snapshotTiers[request.Image]; !known {
			snapshotTiers[request.Image] = b.snapshotTier(ctx, request.Image)
		}
		for _, tier := range []string{request.Isolation, snapshotTiers[request.Image]} {
			if tier != "" && !config.TierAtLeast(tier, defaults.Get(config.Isolation)) {
				return fmt.Errorf("the %s tier is weaker than the batch's; to allow it, add --isolation %[1]s", tier)
			}
		}
		for _, grant := range request.Network.Secrets {
			stored, err := secrets()
			if grants[grant.Name] = grant; !slices.ContainsFunc(stored, func(s api.Secret) bool { return s.Name == grant.Name }) {
				return cmp.Or(err, fmt.Errorf("there is no secret %s; `paddock secret set` stores one", grant.Name))
			}
		}
		return checkTaskRules(request, presets)
	})
	if err != nil {
		return nil, err
	}
	return tasks, b.refreshSecrets(ctx, slices.Collect(maps.Values(grants)))
}

// snapshotTier returns the tier that a snapshot brings with it, and nothing for an image.
func (b *batchRun) snapshotTier(ctx context.Context, ref string) string {
	if ref != api.HostImage {
		if snapshot, err := b.client.InspectSnapshot(ctx, ref); err == nil {
			return snapshot.Isolation
		}
	}
	return ""
}

// checkTaskRules adds to presets, so that each is resolved once.
func checkTaskRules(request api.CreateRequest, presets map[string]api.Preset) error {
	for _, name := range policy.PresetNames(request.Network.Allow, request.Network.Deny) {
		if _, known := presets[name]; !known {
			resolved, err := resolvePreset(name)
			if err != nil {
				return err
			}
			presets[name] = resolved.Preset
		}
	}
	request.Network.Presets = presets
	if names := keylike.Names(request.Env, nil); len(names) > 0 && allowsAnyHost(request.Network) {
		return keylike.Exposed(names)
	}
	return nil
}

// fetchImage is ensureImage without a progress line of its own.
func (b *batchRun) fetchImage(ctx context.Context, ref string) error {
	origin, err := b.client.ImageOrigin(ctx, ref)
	if err == nil && !origin.Present {
		_, err = b.client.PullImage(ctx, api.PullRequest{Ref: ref, IfMissing: true, Auth: b.registryLogin(ctx, origin.Registry)}, func(api.ImageProgress) {})
	}
	return err
}
