package cli

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/remote"
)

func (a *app) hostCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "host", SuggestFor: []string{"hosts", "remote", "context"}, Short: "Name the machines that --host and move can use",
		Example: `  paddock host add big ssh://me@server
  paddock --host big run -- make test
  paddock host use big                 # from now on, without the flag`,
	}
	cmd.AddCommand(a.hostAddCommand(), &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List the named hosts", Args: cobra.NoArgs, RunE: a.listHosts,
	}, &cobra.Command{
		Use: "use NAME", Short: "Make a host the default; `local` is this machine", Args: cobra.ExactArgs(1), ValidArgsFunction: completeHosts,
		RunE: func(_ *cobra.Command, args []string) error {
			return editHost(args[0], func(book *hostBook) { book.Default = args[0] })
		},
	}, &cobra.Command{
		Use: "rm NAME", Aliases: []string{"remove"}, Short: "Forget a host; its sandboxes go on", Args: cobra.ExactArgs(1), ValidArgsFunction: completeHosts,
		RunE: func(_ *cobra.Command, args []string) error {
			if args[0] == localHost {
				return api.Errorf(api.Invalid, "%s is this machine, and cannot be forgotten", localHost)
			}
			return editHost(args[0], func(book *hostBook) {
				if delete(book.Hosts, args[0]); book.Default == args[0] {
					book.Default = ""
				}
			})
		},
	})
	return cmd
}

func editHost(name string, edit func(*hostBook)) error {
	book, err := loadHosts()
	if err != nil {
		return err
	}
	if _, named := book.Hosts[name]; !named && name != localHost {
		return api.Errorf(api.NotFound, "there is no host named %q", name).WithHint("List them with `paddock host ls`.")
	}
	edit(book)
	return book.save()
}

func completeHosts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	names := []string{localHost}
	if book, err := loadHosts(); err == nil {
		names = append(names, book.names()...)
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (a *app) hostAddCommand() *cobra.Command {
	var caFile string
	cmd := &cobra.Command{
		Use:   "add [flags] NAME URL",
		Short: "Check that a host answers, and give it a name",
		Long: `Check that a host answers, and give it a name. An https host needs an operator's
key, from PADDOCK_KEY or else from stdin. It is kept in a file that only you can read.`,
		Example: `  paddock host add big ssh://me@server:2222
  paddock host add lab https://paddock.example.com < operator.key`,
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.addHost(cmd.Context(), args[0], args[1], caFile)
		},
	}
	cmd.Flags().StringVar(&caFile, "ca", "", "trust the certificates in `FILE`, in place of the system's")
	return cmd
}

func (a *app) addHost(ctx context.Context, name, url, caFile string) error {
	if !validHostName.MatchString(name) || name == localHost {
		return badUsage{api.Errorf(api.Invalid, "a host's name is letters, digits and - _ . and is not %q", localHost)}
	}
	address, err := remote.Parse(url)
	if err != nil {
		return badUsage{err}
	}
	host := client.Host{URL: address.String()}
	if address.Scheme != "ssh" {
		if host.Key, err = a.readKey(); err == nil && caFile != "" {
			host.CAFile, err = filepath.Abs(caFile)
		}
	} else if caFile != "" {
		err = badUsage{api.Errorf(api.Invalid, "--ca is for https")}
	}
	if err != nil {
		return err
	}
	daemon, err := client.New(client.WithHost(host))
	if err != nil {
		return err
	}
	defer daemon.Close()
	if err := logIn(ctx, daemon); err != nil {
		return err
	}
	status, err := daemon.DaemonStatus(ctx)
	if err != nil {
		return err
	}
	book, err := loadHosts()
	if err != nil {
		return err
	}
	book.Hosts[name] = host
	if err := book.save(); err != nil {
		return err
	}
	if a.json {
		return a.printJSON(listedHost{name, host.URL, book.Default == name})
	}
	a.sayf("%[1]s runs Paddock %[2]s. Use it with `paddock --host %[1]s run -- COMMAND`.", name, status.Version)
	return nil
}

func (a *app) readKey() (string, error) {
	data, err := []byte(os.Getenv(keyVariable)), error(nil)
	if len(data) == 0 && term.IsTerminal(int(a.stdin.Fd())) {
		_, _ = io.WriteString(a.stderr, "Operator's key: ")
		data, err = term.ReadPassword(int(a.stdin.Fd()))
		_, _ = io.WriteString(a.stderr, "\n")
	} else if len(data) == 0 {
		data, err = io.ReadAll(io.LimitReader(a.stdin, 4096))
	}
	if err != nil {
		return "", err
	}
	key, err := config.DecodeText("the key", data)
	return strings.TrimSpace(key), err
}

// listedHost leaves out the key.
type listedHost struct {
	Name    string `json:"name"`
	URL     string `json:"url"`
	Default bool   `json:"default"`
}

func (a *app) listHosts(*cobra.Command, []string) error {
	book, err := loadHosts()
	if err != nil {
		return err
	}
	var hosts []listedHost
	rows := [][]string{{"NAME", "ADDRESS", "DEFAULT"}}
	for _, name := range append([]string{localHost}, book.names()...) {
		host := listedHost{name, book.Hosts[name].URL, name == cmp.Or(book.Default, localHost)}
		hosts, rows = append(hosts, host), append(rows, []string{name, cmp.Or(host.URL, "this machine"), map[bool]string{true: "*"}[host.Default]})
	}
	if a.json {
		return a.printJSON(hosts)
	}
	return a.printColumns(rows)
}
