// Command manuals writes the command line's man pages and shell completions into a
// folder laid out as /usr/share is. It is not part of paddock, which would start more slowly.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/cli"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: manuals FOLDER")
		os.Exit(2)
	}
	if err := errors.Join(writeCompletions(os.Args[1]), writePages(filepath.Join(os.Args[1], "man", "man1"), cli.Commands())); err != nil {
		fmt.Fprintln(os.Stderr, "manuals:", err)
		os.Exit(1)
	}
}

func writeCompletions(share string) error {
	const describe = true
	root := cli.Commands()
	for name, write := range map[string]func(string) error{
		"bash-completion/completions/paddock":    func(path string) error { return root.GenBashCompletionFileV2(path, describe) },
		"fish/vendor_completions.d/paddock.fish": func(path string) error { return root.GenFishCompletionFile(path, describe) },
		"zsh/site-functions/_paddock":            root.GenZshCompletionFile,
	} {
		path := filepath.Join(share, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := write(path); err != nil {
			return err
		}
	}
	return nil
}
