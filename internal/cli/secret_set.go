package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	// maxSecretInput is more than the daemon takes, so that it is the one to state the limit.
	maxSecretInput = 64 << 10
	// shortSecretBytes is the length below which a value may turn up in a reply by chance.
	shortSecretBytes = 8
)

type secretFlags struct {
	spec    api.SecretSpec
	expires string
	refresh time.Duration
}

func (a *app) secretSetCommand() *cobra.Command {
	var f secretFlags
	cmd := &cobra.Command{
		Use:        "set NAME [--host HOST]... [flags]",
		SuggestFor: []string{"add", "create", "rotate"},
		Short:      "Store a secret, or give it a new value",
		Long: `Store a secret, encrypted and bound to the hosts that it may be sent to.
The value is read from stdin, or asked for on a terminal.

With --host, the secret is set afresh. Without, an existing one gets a new value
and keeps its other settings. Running sandboxes follow at once, and the count of
requests starts again.`,
		Example: `  paddock secret set OPENAI_API_KEY --host api.openai.com --max-requests 500 --expires 7d
  paddock secret set NPM_TOKEN --host npm.example.com --from-env NPM_TOKEN
  paddock secret set GH_TOKEN --host github.com --from-command 'gh auth token'
  paddock secret set MAPS_KEY --host maps.example.com --query key < key.txt`,
		ValidArgsFunction: completeSecrets,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.check(cmd, args); err != nil {
				return badUsage{err}
			}
			return a.setSecret(cmd.Context(), args[0], f.spec)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&f.spec.Hosts, "host", nil, "send it to `HOST`, HOST:PORT or *.SUFFIX; repeat for more")
	flags.StringSliceVar(&f.spec.Headers, "header", nil, "put it in the header `NAME`, and not the usual authorization ones")
	flags.StringSliceVar(&f.spec.Query, "query", nil, "put it in the query parameter `NAME` too")
	flags.StringVar(&f.spec.FromEnv, "from-env", "", "take it from your `VARIABLE`, now and at each run or create")
	flags.StringVar(&f.spec.FromCommand, "from-command", "", "take it from the output of `COMMAND`, which the daemon runs")
	flags.DurationVar(&f.refresh, "refresh", 0, "run the command again once its output is `DURATION` old (default 5m)")
	flags.StringVar(&f.expires, "expires", "", "stop using it at `TIME`: 8h, 7d, 2030-01-31 or RFC 3339")
	flags.Int64Var(&f.spec.MaxRequests, "max-requests", 0, "stop using it after `N` requests")
	return cmd
}

// check completes the spec from the flags.
func (f *secretFlags) check(cmd *cobra.Command, args []string) (err error) {
	given := cmd.Flags().Changed
	switch {
	case len(args) != 1 || strings.Contains(args[0], "="):
		return api.Errorf(api.Invalid, "secret set takes one name, and no value: others can see a command line").
			WithHint("Give the value on stdin, and each host after a --host of its own.")
	case given("from-env") && given("from-command"):
		return api.Errorf(api.Invalid, "--from-env and --from-command cannot be used together")
	case given("from-env") && f.spec.FromEnv == "", given("from-command") && f.spec.FromCommand == "", given("host") && len(f.spec.Hosts) == 0:
		return api.Errorf(api.Invalid, "--host, --from-env and --from-command cannot be empty")
	case given("refresh") && (f.spec.FromCommand == "" || f.refresh < time.Second):
		return api.Errorf(api.Invalid, "--refresh needs --from-command, and must be at least 1s")
	case given("max-requests") && f.spec.MaxRequests < 1:
		return api.Errorf(api.Invalid, "--max-requests must be at least 1").WithHint("For no cap, give --host and leave it out.")
	case given("expires"):
		f.spec.ExpiresAt, err = parseExpiry(f.expires, time.Now())
	}
	f.spec.RefreshMS = f.refresh.Milliseconds()
	return err
}

// parseExpiry takes a date to mean the start of that day, here.
func parseExpiry(text string, now time.Time) (time.Time, error) {
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		at, err = time.ParseInLocation(time.DateOnly, text, now.Location())
	}
	if span, bad := time.ParseDuration(text); bad == nil {
		at, err = now.Add(span), nil
	}
	if days, bad := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); bad == nil && strings.HasSuffix(text, "d") {
		at, err = now.AddDate(0, 0, int(days)), nil
	}
	if err != nil || !at.After(now) {
		return at, api.Errorf(api.Invalid, "--expires: %.40q is not a time in the future", text).
			WithHint("Write a duration such as 8h or 7d, a date such as 2030-01-31, or a time in RFC 3339.")
	}
	return at.UTC(), nil
}

func (a *app) setSecret(ctx context.Context, name string, spec api.SecretSpec) error {
	secrets, err := a.client.Secrets(ctx)
	if err != nil {
		return err
	}
	// Said before anyone has typed a key for nothing.
	if len(spec.Hosts) == 0 && !slices.ContainsFunc(secrets, func(s api.Secret) bool { return s.Name == name }) {
		return badUsage{api.Errorf(api.Invalid, "a new secret needs the hosts that it may be sent to").WithHint("Add --host, as in --host api.github.com.")}
	}
	if spec.Value, err = a.secretValue(ctx, spec); err != nil {
		return err
	}
	secret, err := a.client.SetSecret(ctx, name, spec)
	if err != nil {
		return err
	}
	if spec.Value != "" && len(spec.Value) < shortSecretBytes {
		a.sayf("warning: the value is short, and wherever it happens to stand in a reply, the sandbox will see the placeholder")
	}
	if a.json {
		return a.printJSON(secret)
	}
	a.sayf("stored %s for %s. Give it to a sandbox with --secret %[1]s.", secret.Name, strings.Join(secret.Hosts, ", "))
	return nil
}

func (a *app) secretValue(ctx context.Context, spec api.SecretSpec) (value string, err error) {
	switch {
	case spec.FromCommand != "":
		return "", nil
	case spec.FromEnv != "":
		if value = os.Getenv(spec.FromEnv); value == "" {
			return "", api.Errorf(api.Invalid, "the variable that --from-env names is not set here").WithHint("Export it, and give its name without a $.")
		}
	case term.IsTerminal(int(a.stdin.Fd())):
		value, err = a.askForSecret(ctx)
	default:
		var data []byte
		data, err = io.ReadAll(io.LimitReader(a.stdin, maxSecretInput))
		value = string(data)
	}
	if err == nil && !utf8.ValidString(value) {
		err = api.Errorf(api.Invalid, "the secret's value is not UTF-8 text").WithHint("If it comes from a UTF-16 file, save that as UTF-8.")
	}
	return api.TrimSecret(value), err
}

// askForSecret reads a line with the terminal raw, for a terminal's own line
// editing would cut a long token short.
func (a *app) askForSecret(ctx context.Context) (string, error) {
	before, err := term.MakeRaw(int(a.stdin.Fd()))
	if err != nil {
		return "", err
	}
	defer fmt.Fprintln(a.stderr)
	defer func() { _ = term.Restore(int(a.stdin.Fd()), before) }()
	ctx, interrupted := catchInterrupt(ctx)
	fmt.Fprint(a.stderr, "Value (it is not shown): ")
	var line string
	typed := make(chan error, 1)
	go func() {
		var err error
		line, err = readHiddenLine(a.stdin)
		typed <- err
	}()
	select {
	case err = <-typed:
		return line, errors.Join(err, interrupted())
	case <-ctx.Done():
		return "", interrupted()
	}
}

// readHiddenLine keeps what was pasted after a line break, so that a value of
// several lines is refused rather than stored in part.
func readHiddenLine(input io.Reader) (string, error) {
	const ctrlC, ctrlD, backspace, ctrlU, del, sigint = 3, 4, 8, 21, 127, 2
	var line []byte
	chunk := make([]byte, 4096)
	for len(line) < maxSecretInput {
		n, err := input.Read(chunk)
		if err != nil {
			return "", err
		}
		for i, c := range chunk[:n] {
			switch c {
			case ctrlC:
				return "", exitStatus(api.StatusSignalBase + sigint)
			case ctrlD:
				return string(line), nil
			case '\r', '\n':
				return string(line) + string(chunk[i:n]), nil
			case ctrlU:
				line = nil
			case backspace, del:
				_, size := utf8.DecodeLastRune(line)
				line = line[:len(line)-size]
			default:
				line = append(line, c)
			}
		}
	}
	return string(line), nil
}
