package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// writePages does without cobra's generator, which reads help as Markdown and leaves out the names of flags' values.
func writePages(dir string, cmd *cobra.Command) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, child := range shown(cmd) {
		if err := writePages(dir, child); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(dir, pageName(cmd)+".1"), []byte(render(cmd)), 0o644)
}

func shown(cmd *cobra.Command) []*cobra.Command {
	return slices.DeleteFunc(slices.Clone(cmd.Commands()), func(child *cobra.Command) bool { return !child.IsAvailableCommand() })
}

func pageName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

func render(cmd *cobra.Command) string {
	var p page
	p.printf(".TH %s 1 \"\" Paddock \"Paddock manual\"\n.nh\n.ad l", strings.ToUpper(pageName(cmd)))
	p.printf(".SH NAME\n%s \\- %s", pageName(cmd), cmd.Short)
	if cmd.HasAvailableSubCommands() {
		p.printf(".SH SYNOPSIS\n%s COMMAND", cmd.CommandPath())
	} else {
		p.printf(".SH SYNOPSIS\n%s", cmd.UseLine())
	}
	p.printf(".SH DESCRIPTION")
	for text := range strings.SplitSeq(cmp.Or(cmd.Long, cmd.Short+"."), "\n\n") {
		if laidOut := strings.Contains(text, "  "); laidOut {
			p.printf(".PP\n.nf\n%s\n.fi", text)
		} else {
			p.printf(".PP\n%s", text)
		}
	}
	if cmd.HasAvailableSubCommands() {
		p.printf(".SH COMMANDS")
		for _, child := range shown(cmd) {
			p.printf(".TP\n\\fB%s\\fP(1)\n%s", pageName(child), child.Short)
		}
	}
	p.printf(".SH OPTIONS")
	cmd.LocalFlags().VisitAll(p.flag)
	cmd.InheritedFlags().VisitAll(p.flag)
	if cmd.HasExample() {
		p.printf(".SH EXAMPLES\n.nf\n%s\n.fi", cmd.Example)
	}
	if cmd.HasParent() {
		p.printf(".SH SEE ALSO\n\\fB%s\\fP(1)", pageName(cmd.Parent()))
	}
	return p.String()
}

type page struct{ strings.Builder }

// A dot or an apostrophe that begins a line would be a request, and roff would curl quotes that are meant for a shell.
var plainText = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "\n.", "\n\\&.")

// printf writes a line of roff, with plain text in it.
func (p *page) printf(roff string, texts ...string) {
	escaped := make([]any, len(texts))
	for i, text := range texts {
		escaped[i] = plainText.Replace("\n" + text)[1:]
	}
	fmt.Fprintf(p, roff+"\n", escaped...)
}

func (p *page) flag(flag *pflag.Flag) {
	if flag.Hidden {
		return
	}
	names := "--" + flag.Name
	if flag.Shorthand != "" {
		names = "-" + flag.Shorthand + ", " + names
	}
	value, usage := pflag.UnquoteUsage(flag)
	if optional := flag.NoOptDefVal != ""; optional {
		value = ""
	}
	if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, flag.DefValue) {
		usage += " (default " + flag.DefValue + ")"
	}
	p.printf(".TP\n\\fB%s\\fP \\fI%s\\fP\n%s", names, value, usage)
}
