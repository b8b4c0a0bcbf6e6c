package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/termsafe"
)

// maxBlockedLines bounds what run says of refusals; the log has the rest.
const maxBlockedLines = 10

func (a *app) netLogCommand() *cobra.Command {
	var query api.NetLogQuery
	var denied bool
	var since time.Duration
	cmd := &cobra.Command{
		Use:     "log [flags] ID",
		Aliases: []string{"logs"},
		Short:   "Show every lookup, connection and inspected request",
		Long: `Show every lookup, connection and inspected request, oldest first.
The log outlives its sandbox. With --json, each line is one object.`,
		Example: "  paddock net log -f dev\n  paddock net log --denied --json dev | jq -r .host",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if denied {
				query.Verdict = api.NetDeny
			}
			if since > 0 {
				query.Since = time.Now().Add(-since)
			}
			return a.printNetLog(cmd.Context(), args[0], query)
		},
	}
	cmd.Flags().BoolVarP(&query.Follow, "follow", "f", false, "go on with new entries, until the sandbox is removed")
	cmd.Flags().BoolVar(&denied, "denied", false, "show only what was refused")
	cmd.Flags().DurationVar(&since, "since", 0, "show only the last `DURATION`, such as 10m")
	return cmd
}

func (a *app) printNetLog(ctx context.Context, ref string, query api.NetLogQuery) error {
	out := bufio.NewWriter(a.stdout)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	err := a.client.NetLog(ctx, ref, query, func(event api.NetEvent) (err error) {
		if a.json {
			err = encoder.Encode(event)
		} else {
			_, err = fmt.Fprintln(out, termsafe.Line(describeEvent(event)))
		}
		if err == nil && query.Follow {
			err = out.Flush()
		}
		return err
	})
	return cmp.Or(out.Flush(), err)
}

func describeEvent(e api.NetEvent) string {
	parts := []string{fmt.Sprintf("%s  %-5s  %-7s", e.Time.Local().Format(time.DateTime), e.Verdict, e.Kind)}
	add := func(wanted bool, text string) {
		if wanted {
			parts = append(parts, text)
		}
	}
	add(e.Kind != api.NetDropped, describeTarget(e.Method, e.Host, e.Port, e.Path))
	add(e.Protocol != "" && e.Protocol != "tcp", e.Protocol)
	add(e.Status != 0, strconv.Itoa(e.Status))
	add(e.BytesSent+e.BytesReceived > 0, fmt.Sprintf("sent %s, received %s", formatBytes(e.BytesSent), formatBytes(e.BytesReceived)))
	add(len(e.Secrets) > 0, "used "+strings.Join(e.Secrets, ", "))
	add(e.Error != "", "failed: "+e.Error)
	add(e.Rule+e.Reason != "", "("+describeGrounds(e.Rule, e.Reason)+")")
	return strings.Join(parts, "  ")
}

func describeTarget(method, host string, port int, path string) string {
	if port != 0 {
		host = net.JoinHostPort(host, strconv.Itoa(port))
	}
	return strings.TrimSpace(method + " " + host + path)
}

func describeGrounds(rule, reason string) string {
	if rule == "" {
		return reason
	}
	return reason + ": " + rule
}

func (a *app) netExplainCommand() *cobra.Command {
	var question api.NetQuestion
	cmd := &cobra.Command{
		Use:   "explain [flags] ID URL",
		Short: "Say whether a sandbox could reach a URL, and why",
		Long: `Say whether a sandbox could reach a URL or host:port, and which rule decides.
Nothing is sent there, and a name that is not allowed is not even looked up.`,
		Example: "  paddock net explain dev https://example.com/\n  paddock net explain -X POST dev https://example.com/upload",
		Args:    cobra.RangeArgs(2, 3),
		RunE: func(cmd *cobra.Command, args []string) error {
			question.Target = strings.Join(args[1:], " ")
			answer, err := a.client.NetExplain(cmd.Context(), args[0], question)
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(answer)
			}
			return a.printColumns(explanationFacts(args[0], answer))
		},
	}
	cmd.Flags().StringVarP(&question.Method, "method", "X", "", "ask about `METHOD` (default GET)")
	return cmd
}

func explanationFacts(ref string, e api.NetExplanation) [][]string {
	rows := [][]string{
		{"Target", describeTarget(e.Method, e.Host, e.Port, e.Path)}, {"Verdict", string(e.Verdict)},
		{"Reason", e.Reason}, {"Rule", e.Rule}, {"Address", e.Address}, {"But", e.Error},
	}
	if e.Inspected {
		rows = append(rows, []string{"Inspected", "yes: the gateway reads each request"})
	}
	if e.Fix != "" {
		rows = append(rows, []string{"To permit", "paddock net allow " + ref + " " + shellWord(e.Fix)})
	}
	return slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" })
}

// suggestion is what `net suggest --json` prints.
type suggestion struct {
	Allow []string `json:"allow"`
	// Blocked holds those of Allow that the sandbox lacked.
	Blocked []string `json:"blocked"`
	Omitted int64    `json:"omitted,omitempty"`
}

func (a *app) netSuggestCommand() *cobra.Command {
	var usedOnly bool
	cmd := &cobra.Command{
		Use:   "suggest [flags] ID",
		Short: "Turn a sandbox's log into the smallest set of rules",
		Long: `Print the smallest set of rules for what a sandbox reached, and for what it was
refused only for want of a rule, in the form of paddock.toml. The sandbox chose
these hosts: read the list before you use it.`,
		Example: "  paddock run --name trial --allow '*' -- make\n  paddock net suggest trial",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			summary, err := a.client.NetSummary(cmd.Context(), args[0], api.NetLogQuery{})
			if err != nil {
				return err
			}
			if usedOnly {
				summary.Missing = []string{}
			}
			return a.printSuggestion(summary)
		},
	}
	cmd.Flags().BoolVar(&usedOnly, "used", false, "leave out what was blocked")
	return cmd
}

func (a *app) printSuggestion(s api.NetSummary) error {
	if a.json {
		return a.printJSON(suggestion{append(s.Used, s.Missing...), s.Missing, s.Omitted})
	}
	if s.Omitted > 0 {
		a.sayf("the list may be short: %d entries of the log are not in it", s.Omitted)
	}
	lines := []string{"allow = ["}
	for _, rule := range s.Used {
		lines = append(lines, fmt.Sprintf("  %+q,", rule))
	}
	for _, rule := range s.Missing {
		lines = append(lines, fmt.Sprintf("  %+q, # was blocked", rule))
	}
	_, err := fmt.Fprintln(a.stdout, strings.Join(append(lines, "]"), "\n"))
	return err
}

// reportBlocked ends a run by saying what it was refused, and returns that.
func (j *job) reportBlocked(ctx context.Context) []api.NetBlocked {
	summary, err := j.client.NetSummary(ctx, j.sandbox.ID, api.NetLogQuery{Since: j.continuedAt, Verdict: api.NetDeny})
	if err != nil {
		j.sayf("cannot read the network log: %v", err)
	}
	if len(summary.Blocked) == 0 || j.json {
		return summary.Blocked
	}
	lines := []string{"the network was blocked (`paddock net log " + j.sandbox.ID + "` has it all):"}
	private := false
	for _, blocked := range summary.Blocked[:min(len(summary.Blocked), maxBlockedLines)] {
		lines = append(lines, "  "+termsafe.Line(describeBlocked(blocked)))
		private = private || strings.Contains(blocked.Reason, policy.PrivateSetting)
	}
	if more := len(summary.Blocked) - maxBlockedLines; more > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more", more))
	}
	if private {
		lines = append(lines, "To let rules reach such an address: paddock daemon stop; export "+policy.PrivateSetting+"=ADDRESS/BITS")
	}
	j.sayf("%s", strings.Join(lines, "\n"))
	return summary.Blocked
}

func describeBlocked(b api.NetBlocked) string {
	text := describeTarget(b.Method, b.Host, b.Port, b.Path)
	if b.Count > 1 && b.Port != 0 {
		text += fmt.Sprintf(" (%d times)", b.Count)
	}
	if b.Fix == "" {
		return text + ": " + describeGrounds(b.Rule, b.Reason)
	}
	// A site on the web often redirects from one of its two ports to the other.
	if b.Port == 80 || b.Port == 443 {
		if bare := strings.TrimSuffix(b.Fix, ":"+strconv.Itoa(b.Port)); bare == b.Host && bare != api.HostName {
			b.Fix = bare
		}
	}
	return text + ": to allow it, add --allow " + shellWord(b.Fix)
}

// shellWord quotes text so that a shell takes it as it is.
func shellWord(text string) string {
	if text != "" && strings.Trim(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.:/@_-") == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
