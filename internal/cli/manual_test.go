package cli

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paddock-sandbox/paddock/internal/manual"
)

// parseOnly takes a command line as far as it can be taken without running it.
func parseOnly(args []string) error {
	a := &app{}
	cmd, rest, err := commandTree(a).Find(a.takeHostFlag(args))
	if err != nil {
		return err
	}
	cmd.InitDefaultHelpFlag()
	cmd.InitDefaultVersionFlag()
	if err := cmd.ParseFlags(rest); err != nil {
		return err
	}
	rest = cmd.Flags().Args()
	switch {
	case cmd.HasSubCommands() && len(rest) > 0 && !strings.Contains(cmd.Use, " ID"):
		return fmt.Errorf("%s has no command %s", cmd.CommandPath(), rest[0])
	case cmd.Name() == "exec" && len(rest) > 0:
		return cmd.Flags().Parse(rest[1:])
	}
	return cmd.ValidateArgs(rest)
}

func commandTree(a *app) *cobra.Command {
	root := a.rootCommand()
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	return root
}

func eachCommand(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, child := range cmd.Commands() {
		eachCommand(child, visit)
	}
}

func scriptFaults(script string) (faults []error) {
	calls, err := manual.Calls(script, "paddock")
	if err != nil {
		return []error{err}
	}
	for _, args := range calls {
		if err := parseOnly(args); err != nil {
			faults = append(faults, fmt.Errorf("paddock %s: %w", strings.Join(args, " "), err))
		}
	}
	return faults
}

// mentionFault checks a command in running text, which may leave out arguments and values, or have placeholders for them.
func mentionFault(mention string) error {
	words := strings.Fields(strings.NewReplacer("[", "", "]", "", "…", "", "...", "").Replace(mention))
	a := &app{}
	cmd, rest, err := commandTree(a).Find(a.takeHostFlag(words[1:]))
	if err != nil {
		return err
	}
	if len(rest) > 0 && cmd.HasSubCommands() && !strings.Contains(cmd.Use, " ID") && regexp.MustCompile(`^[a-z]`).MatchString(rest[0]) {
		return fmt.Errorf("%s has no command %s", cmd.CommandPath(), rest[0])
	}
	cmd.InitDefaultHelpFlag()
	cmd.InitDefaultVersionFlag()
	for _, word := range rest {
		if word == "--" {
			break
		}
		if name, _, _ := strings.Cut(word, "="); strings.HasPrefix(name, "-") {
			if err := cmd.ParseFlags([]string{name + "=1"}); errors.As(err, new(*pflag.NotExistError)) {
				return err
			}
		}
	}
	return nil
}

func TestTheManualsCommandsParse(t *testing.T) {
	pages, err := manual.Read("../..")
	if err != nil {
		t.Fatal(err)
	}
	for _, page := range pages {
		for _, script := range page.Scripts {
			for _, fault := range scriptFaults(script) {
				t.Errorf("%s: %v", page.Path, fault)
			}
		}
		for _, span := range page.Spans {
			if !strings.HasPrefix(span, "paddock ") {
				continue
			}
			if err := mentionFault(span); err != nil {
				t.Errorf("%s: `%s`: %v", page.Path, span, err)
			}
		}
	}
}

func TestTheHelpsExamplesParse(t *testing.T) {
	eachCommand(commandTree(&app{}), func(cmd *cobra.Command) {
		for _, fault := range scriptFaults(cmd.Example) {
			t.Errorf("%s --help: %v", cmd.CommandPath(), fault)
		}
	})
}

func TestTheManualListsEveryCommand(t *testing.T) {
	pages, err := manual.Read("../..")
	if err != nil {
		t.Fatal(err)
	}
	spans := pages[slices.IndexFunc(pages, func(page manual.Page) bool { return page.Path == "docs/cli.md" })].Spans
	for _, cmd := range (&app{}).rootCommand().Commands() {
		names := func(span string) bool { return strings.HasPrefix(span+" ", cmd.Name()+" ") }
		if !cmd.Hidden && cmd.Name() != "help" && !slices.ContainsFunc(spans, names) {
			t.Errorf("add %s to the table in docs/cli.md", cmd.Name())
		}
	}
}

func TestAStaleCommandIsNoticed(t *testing.T) {
	for _, stale := range []string{"paddock lls", "paddock net lg dev", "paddock ls --gone", "paddock exec dev --gone -- ls", "paddock --host big ls -Z"} {
		if len(scriptFaults(stale)) != 1 || mentionFault(stale) == nil {
			t.Errorf("%s passes", stale)
		}
	}
	for _, incomplete := range []string{"paddock rollback dev", "paddock fork dev -n", "paddock fork -n many dev"} {
		if len(scriptFaults(incomplete)) != 1 || mentionFault(incomplete) != nil {
			t.Errorf("%s should pass in running text alone", incomplete)
		}
	}
}
