package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/paddock-sandbox/paddock/api"
	questions "github.com/paddock-sandbox/paddock/internal/check"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/termsafe"
)

const checkPatience = 45 * time.Second

func (a *app) checkCommand() *cobra.Command {
	options := questions.Options{Patience: checkPatience}
	var markdown bool
	cmd := &cobra.Command{
		Use:        "check [flags]",
		SuggestFor: []string{"verify"},
		Short:      "Answer a buyer's twelve questions for this installation, by experiment",
		Long: `Answers twelve questions about this installation by trying, in about a minute. It
needs no network, image or configuration, and removes what it makes. Its network
probes aim only at canaries that it starts on this machine.

An answer is "limit" where the tier declares that it cannot, and "FAIL" where a
promise is broken. The status is 1 if any fails.`,
		Example: "  paddock check\n  paddock check --isolation container --markdown > answers.md\n  paddock check --only 10 --image my-image",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if markdown && a.json {
				return badUsage{api.Errorf(api.Invalid, "choose one of --markdown and --json")}
			}
			report, err := a.runCheck(cmd.Context(), options)
			switch {
			case err != nil:
				return err
			case a.json:
				err = a.printJSON(report)
			case markdown:
				_, err = fmt.Fprint(a.stdout, checkMarkdown(report))
			default:
				width, _, _ := term.GetSize(int(a.stdout.Fd()))
				_, err = fmt.Fprint(a.stdout, checkTable(report, width))
			}
			if err == nil && !report.OK {
				return exitStatus(statusFailed)
			}
			return err
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVar(&options.Isolation, "isolation", "", "check `TIER` (default: the one that your sandboxes get)")
	cmd.Flags().StringVar(&options.Image, "image", "", "also try `IMAGE`, for question 10")
	cmd.Flags().IntSliceVar(&options.Only, "only", nil, "ask only the questions with these `NUMBERS`, such as 5,6")
	cmd.Flags().BoolVar(&markdown, "markdown", false, "print the result as Markdown")
	_ = cmd.RegisterFlagCompletionFunc("isolation", cobra.FixedCompletions(api.Tiers, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (a *app) runCheck(ctx context.Context, options questions.Options) (report questions.Report, err error) {
	settings, err := a.settings(&sandboxFlags{noProjectConfig: true})
	if err != nil {
		return report, err
	}
	if options.Isolation, err = config.Isolation.Parse(cmp.Or(options.Isolation, settings.Get(config.Isolation)), ""); err != nil {
		return report, badUsage{api.Errorf(api.Invalid, "--isolation: %w", err)}
	}
	// The probes must not be aimed at ports of another machine, where no canary is.
	if runtime.GOOS != "linux" || !a.client.IsLocal() {
		return report, api.Errorf(api.Unsupported, "check starts its canaries beside the daemon, and this daemon is elsewhere").
			WithHint("Run `paddock check` on the daemon's machine.")
	}
	if options.Program, err = os.Executable(); err != nil {
		return report, err
	}
	options.Allowed = settings.All(config.Allow)
	line := &progress{done: func() {}}
	options.Asking = func(number int, question string) {
		line.done()
		line = a.startProgress(fmt.Sprintf("%d. %s", number, question))
	}
	ctx, interrupted := catchInterrupt(ctx)
	report, err = questions.Run(ctx, a.client, options)
	line.done()
	if api.IsKind(err, api.Invalid) {
		err = badUsage{err}
	}
	return report, cmp.Or(interrupted(), err)
}

func checkSummary(report questions.Report) string {
	count := func(status questions.Status) int {
		return len(slices.DeleteFunc(slices.Clone(report.Answers), func(a questions.Answer) bool { return a.Status != status }))
	}
	tier := report.Isolation
	if report.Note != "" {
		tier += " (" + report.Note + ")"
	}
	return fmt.Sprintf("Paddock %s, tier %s, %s, in %.0f s. Passed: %d. Declared limits: %d. Failed: %d.", report.Version, tier,
		report.Time.Format("2006-01-02 15:04 UTC"), report.Seconds, count(questions.Pass), count(questions.Limit), count(questions.Fail))
}

func statusWord(status questions.Status) string {
	if status == questions.Fail {
		return "FAIL"
	}
	return string(status)
}

// checkTable wraps to a terminal's width. For zero, each finding is one line.
func checkTable(report questions.Report, width int) string {
	const layout, indent = "%2s  %-5s  %-13s  %s\n", 26
	var out strings.Builder
	for _, answer := range report.Answers {
		fmt.Fprintf(&out, "%2d  %-5s  %s\n", answer.Number, statusWord(answer.Status), answer.Question)
		for _, finding := range answer.Findings {
			basis, line := finding.Basis, ""
			for word := range strings.FieldsSeq(termsafe.Line(finding.Text)) {
				if line != "" && width > indent && indent+len(line)+1+len(word) > width {
					fmt.Fprintf(&out, layout, "", "", basis, line)
					basis, line = "", ""
				}
				line = strings.TrimPrefix(line+" "+word, " ")
			}
			fmt.Fprintf(&out, layout, "", "", basis, line)
		}
	}
	return out.String() + "\n" + termsafe.Line(checkSummary(report)) + "\n"
}

// markdownText keeps text from a guest from becoming markup, or ending its cell.
func markdownText(text string) string {
	var out strings.Builder
	for _, r := range termsafe.Line(text) {
		if strings.ContainsRune("\\`*_[]<>|&~$", r) {
			out.WriteByte('\\')
		}
		out.WriteRune(r)
	}
	return out.String()
}

func checkMarkdown(report questions.Report) string {
	var out strings.Builder
	fmt.Fprintf(&out, "# Twelve questions\n\n%s\n\n| # | Question | Result | Answer |\n|---|---|---|---|\n", markdownText(checkSummary(report)))
	for _, answer := range report.Answers {
		var findings []string
		for _, finding := range answer.Findings {
			findings = append(findings, fmt.Sprintf("%s *(%s)*", markdownText(finding.Text), finding.Basis))
		}
		fmt.Fprintf(&out, "| %d | %s | %s | %s |\n", answer.Number, answer.Question, statusWord(answer.Status), strings.Join(findings, "<br>"))
	}
	return out.String()
}
