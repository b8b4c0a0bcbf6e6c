package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/apply"
	"github.com/paddock-sandbox/paddock/internal/intake"
	"github.com/paddock-sandbox/paddock/internal/patch"
	"github.com/paddock-sandbox/paddock/internal/paths"
)

type applyOptions struct {
	yes, dryRun bool
	branch      string
	conflicts   resolutionFlag
}

func (a *app) applyCommand() *cobra.Command {
	opts := applyOptions{conflicts: resolutionFlag(api.ResolveFail)}
	cmd := &cobra.Command{
		Use:        "apply [flags] [ID] [PATH...]",
		SuggestFor: []string{"merge", "pull"},
		Short:      "Take a sandbox's changes into your folder",
		Long: `Take a sandbox's changes into the folder that it was copied from. Without ID, it
takes those of this folder's latest sandbox.

It shows what it will do, asks, and then makes all of the changes or none. Edits
that you have made since are merged with them; on a conflict nothing is changed.
You can apply again as the work goes on.`,
		Example: `  paddock apply
  paddock apply --yes dev src/     # only what is in src, without asking
  paddock apply --branch agent     # the sandbox's commits, as a new git branch`,
		RunE: func(cmd *cobra.Command, args []string) error {
			target, err := a.findTarget(cmd, args)
			if err == nil {
				err = cmp.Or(needFolder(target.Sandbox), a.client.CheckApply(target.Workspace))
			}
			if err != nil {
				return err
			}
			if !cmd.Flags().Changed("branch") {
				return a.applyFiles(cmd.Context(), target, opts)
			}
			if len(target.paths) > 0 {
				return cmp.Or(target.notASandbox, error(badUsage{api.Errorf(api.Invalid, "--branch brings whole commits, so it takes no paths")}))
			}
			return a.applyBranch(cmd.Context(), target.Sandbox, opts.branch)
		},
	}
	cmd.Flags().BoolVarP(&opts.yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVarP(&opts.dryRun, "dry-run", "n", false, "only show what would be done")
	cmd.Flags().Var(&opts.conflicts, "conflicts", resolutionUsage)
	cmd.Flags().StringVar(&opts.branch, "branch", "", "bring the sandbox's commits as the git branch `NAME`, and change no files")
	cmd.MarkFlagsMutuallyExclusive("branch", "dry-run")
	cmd.MarkFlagsMutuallyExclusive("branch", "conflicts")
	return cmd
}

func (a *app) applyFiles(ctx context.Context, target reviewTarget, opts applyOptions) error {
	dirs, err := paths.Default()
	if err != nil {
		return err
	}
	folder, err := apply.Open(target.folder(), dirs)
	if err != nil {
		return err
	}
	defer folder.Close()
	review, err := a.openReview(ctx, target)
	if err != nil {
		return err
	}
	// An apply that could not be recorded needs its review at the next try.
	keepReview := false
	defer func() {
		if !keepReview {
			a.closeReview(ctx, target, review)
		}
	}()
	progress := a.startProgress("Comparing with your folder")
	proposal, err := intake.Propose(ctx, a.client, folder, intake.Request{Sandbox: target.Sandbox, Review: review, Conflicts: api.Resolution(opts.conflicts)})
	progress.done()
	if err != nil {
		return err
	}
	if proposal.GitUnknown != nil {
		a.sayf("warning: which of these files your git runs is unknown: %v", proposal.GitUnknown)
	}
	proceed, err := a.presentPlan(target, review, proposal.Report, opts)
	if proceed {
		err = a.carryOut(ctx, proposal)
		if keepReview = api.IsKind(err, api.Unavailable); proposal.Applied {
			a.sayApplied(target, review, proposal.Report)
		}
	}
	if a.json {
		if err := a.printJSON(proposal.Report); err != nil {
			return err
		}
	}
	return err
}

// presentPlan shows what would be done, and finds out whether to do it.
func (a *app) presentPlan(target reviewTarget, review *api.Review, report intake.Report, opts applyOptions) (proceed bool, err error) {
	name := nameOrID(target.Sandbox)
	if len(report.Conflicts) > 0 {
		return false, conflictError(report.Conflicts, "paddock apply "+name,
			fmt.Sprintf("See the sandbox's side with `paddock diff %s PATH`. Name the other paths to apply only those.\n", name))
	}
	if len(report.Files) > 0 {
		a.sayf("from sandbox %s to %s:", name, target.folder())
		a.sayFiles(report.Files)
	}
	if len(report.Skipped) > 0 {
		a.sayf("skipped, because you have a file by that name which was kept out of the copy:")
		a.sayPaths(report.Skipped)
	}
	a.sayWarnings(review)
	switch {
	case opts.dryRun:
		a.sayf("a dry run: %s would change", patch.Count(len(report.Files), "file"))
		return false, nil
	case opts.yes || len(report.Files) == 0:
		return true, nil
	case !isTerminalFile(a.stdin) || !isTerminalFile(a.stderr):
		return false, api.Errorf(api.Invalid, "nothing was changed, because there is no terminal on which to ask").
			WithHint("Add --yes to apply without being asked.")
	}
	fmt.Fprintf(a.stderr, "Apply %s? [y/N] ", patch.Count(len(report.Files), "change"))
	answer, _ := bufio.NewReader(a.stdin).ReadString('\n')
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return false, api.Errorf(api.Denied, "nothing was changed")
	}
	return true, nil
}

func (a *app) carryOut(ctx context.Context, proposal *intake.Proposal) error {
	// An interrupted apply undoes itself at once, and does not leave that to the next command.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	progress := a.startProgress("Applying")
	defer progress.done()
	progress.setTotal(proposal.Size())
	return proposal.Apply(ctx, progress.add)
}

func (a *app) sayApplied(target reviewTarget, review *api.Review, report intake.Report) {
	switch {
	case len(report.Files) > 0:
		a.sayf("applied %s", patch.Count(len(report.Files), "change"))
	case len(review.Files) > len(report.Skipped):
		a.sayf("your folder needed no change")
	default:
		a.sayf("sandbox %s has nothing to apply%s", nameOrID(target.Sandbox), target.scope())
	}
	a.sayCommits(target, review)
}

// recoverApplies settles any apply that was cut short in or around a folder.
// Call it before the folder is read. It is quick when there is none.
func (a *app) recoverApplies(ctx context.Context, folder string) error {
	dirs, err := paths.Default()
	if err != nil {
		return err
	}
	if folder, err = filepath.Abs(folder); err != nil {
		return err
	}
	recoveries, err := apply.Recover(ctx, folder, dirs, intake.DeliverTo(a.client))
	for _, recovery := range recoveries {
		if recovery.Completed {
			a.sayf("an apply in %s was cut short after its last change; it is complete", recovery.Folder)
			continue
		}
		a.sayf("an apply in %s was cut short, and has been undone; its changes are still in the sandbox", recovery.Folder)
		if len(recovery.Kept) > 0 {
			a.sayf("these were edited since, and stay as they are:")
			a.sayPaths(api.Texts(recovery.Kept))
		}
	}
	return err
}
