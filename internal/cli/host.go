package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/durable"
	"github.com/paddock-sandbox/paddock/internal/paths"
	"github.com/paddock-sandbox/paddock/internal/remote"
	"github.com/paddock-sandbox/paddock/internal/suggest"
)

const (
	localHost    = "local"
	hostVariable = "PADDOCK_HOST"
	keyVariable  = "PADDOCK_KEY"
	hostsName    = "hosts.json"
	hostsVersion = 1
)

var validHostName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)

// hostBook is the user's named hosts. No project's file can add to it, or choose from it.
type hostBook struct {
	Version int                    `json:"version"`
	Default string                 `json:"default,omitempty"`
	Hosts   map[string]client.Host `json:"hosts"`
}

func inConfigDir(name string) (string, error) {
	dirs, err := paths.Default()
	return filepath.Join(dirs.Config, name), err
}

func loadHosts() (*hostBook, error) {
	book := &hostBook{Version: hostsVersion}
	path, err := inConfigDir(hostsName)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(path)
	if err == nil {
		if err = json.Unmarshal(data, book); err != nil || book.Version != hostsVersion {
			return nil, api.Errorf(api.Invalid, "%s is damaged, or a newer Paddock wrote it", path).WithHint("Delete it, and name your hosts again with `paddock host add`.")
		}
	} else if _, seen := os.Lstat(path); seen == nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err // but a folder that cannot be used is for the daemon's start to explain
	}
	if book.Hosts == nil {
		book.Hosts = map[string]client.Host{}
	}
	return book, nil
}

func (b *hostBook) save() error {
	path, err := inConfigDir(hostsName)
	if err != nil {
		return err
	}
	data, _ := json.MarshalIndent(b, "", "  ") // strings always marshal
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return durable.WriteFile(path, append(data, '\n'))
}

func (b *hostBook) names() []string { return slices.Sorted(maps.Keys(b.Hosts)) }

// find returns nil for this machine. An address gets the key and CA of a named host that has it.
func (b *hostBook) find(ref string) (*client.Host, error) {
	host, named := b.Hosts[ref]
	switch {
	case ref == localHost:
		return nil, nil
	case !named && validHostName.MatchString(ref):
		failure := api.Errorf(api.NotFound, "there is no host named %q", ref)
		if near := suggest.Nearest(ref, append(b.names(), localHost)); near != "" {
			return nil, failure.WithHint("Did you mean %s? List them with `paddock host ls`.", near)
		}
		return nil, failure.WithHint("Write ssh://%s, or name a host with `paddock host add`.", ref)
	case !named:
		address, err := remote.Parse(ref)
		if err != nil {
			return nil, err
		}
		host.URL = address.String()
		if at := slices.IndexFunc(b.names(), func(name string) bool { return b.Hosts[name].URL == host.URL }); at >= 0 {
			host = b.Hosts[b.names()[at]]
		}
	}
	host.Key = cmp.Or(host.Key, strings.TrimSpace(os.Getenv(keyVariable)))
	return &host, nil
}

// connect returns a client for a host, given by name or address, or else for the one in use. It returns what to call that.
func connect(ref string, options ...client.Option) (_ *client.Client, name string, _ error) {
	book, err := loadHosts()
	if err != nil {
		return nil, "", err
	}
	ref = cmp.Or(ref, os.Getenv(hostVariable), book.Default, localHost)
	host, err := book.find(ref)
	if err != nil {
		return nil, "", err
	}
	if host != nil {
		options = append(options, client.WithHost(*host))
	}
	c, err := client.New(options...)
	return c, ref, err
}

// passiveClient starts no daemon and asks no question. It is for completion, where only flags that were parsed are known.
func passiveClient(cmd *cobra.Command) (*client.Client, error) {
	c, _, err := connect(cmd.Root().PersistentFlags().Lookup("host").Value.String(), client.WithoutStart())
	return c, err
}

// takeHostFlag removes a --host that comes before the command, since `secret set` has a flag of that name.
func (a *app) takeHostFlag(args []string) []string {
	for i := 0; i < len(args) && (strings.HasPrefix(args[i], "-") || strings.HasPrefix(args[i], "__complete")); i++ {
		if value, ok := strings.CutPrefix(args[i], "--host="); ok && value != "" {
			a.hostFlag = value
			return a.takeHostFlag(slices.Delete(slices.Clone(args), i, i+1))
		}
		if args[i] == "--host" && i+2 < len(args) && args[i+1] != "" {
			a.hostFlag = args[i+1]
			return a.takeHostFlag(slices.Delete(slices.Clone(args), i, i+2))
		}
	}
	return args
}

// openClient chooses the daemon for a command.
func (a *app) openClient(cmd *cobra.Command) (err error) {
	if cmd.Root().PersistentFlags().Changed("host") && a.hostFlag == "" {
		return badUsage{api.Errorf(api.Invalid, "--host needs a name or an address")}
	}
	top := cmd
	for top.Parent().HasParent() {
		top = top.Parent()
	}
	if slices.Contains([]string{"serve", "relay", secondName, "host", "version", "config"}, top.Name()) {
		if top.Name() == "serve" && cmp.Or(a.hostFlag, localHost) != localHost {
			return badUsage{api.Errorf(api.Invalid, "serve runs on this machine, and takes no --host").WithHint("To choose its address, use --listen.")}
		}
		a.hostFlag, a.hostName = "", localHost
		a.client, err = client.New()
		return err
	}
	switch a.client, a.hostName, err = connect(a.hostFlag); {
	case err != nil || !a.client.IsRemote() || top.Name() == "daemon": // which must start none
		return err
	case top.Name() == "doctor" || top.Name() == "microvm":
		return api.Errorf(api.Unsupported, "%s is for the machine that it runs on", top.Name()).WithHint("Run it on %s itself, or add --host local.", a.hostName)
	}
	return logIn(cmd.Context(), a.client)
}

// logIn connects before anything is drawn, since ssh may ask for a password. Ctrl-C then ends ssh too.
func logIn(ctx context.Context, daemon *client.Client) error {
	if !daemon.IsRemote() {
		return nil
	}
	ctx, interrupted := catchInterrupt(ctx)
	conn, err := daemon.DialDaemon(ctx)
	if err == nil {
		_ = conn.Close()
	}
	return cmp.Or(interrupted(), err)
}

var suggestedCommand = regexp.MustCompile("(`|: |^)paddock ([a-z]+)")

// onHost makes the commands that text suggests go to the host that --host chose.
func (a *app) onHost(text string) string {
	if a.hostFlag == "" || a.client == nil {
		return text
	}
	return suggestedCommand.ReplaceAllStringFunc(text, func(found string) string {
		parts := suggestedCommand.FindStringSubmatch(found)
		if slices.Contains([]string{"host", "serve", "doctor", "key", "config"}, parts[2]) {
			return found
		}
		return parts[1] + "paddock --host " + shellWord(a.hostFlag) + " " + parts[2]
	})
}

// toolsFor names the programs that the host image shows: those of the machine that it runs on.
func toolsFor(daemon *client.Client) *api.HostTools {
	if daemon.IsRemote() {
		return &api.HostTools{Daemons: true}
	}
	return callerTools()
}

// checkForRemote refuses what would silently mean a file or a command of the other machine.
func (a *app) checkForRemote(request api.CreateRequest, workspace *workspaceOptions) error {
	if !a.client.IsRemote() {
		return nil
	}
	if len(request.Shares) > 0 || workspace != nil && workspace.Mount != "" {
		return api.Errorf(api.Unsupported, "--mount and --share show files of this machine, and the sandbox would be on %s", a.hostName).
			WithHint("Work on a copy, and bring other files with `paddock cp` or a volume.")
	}
	for _, grant := range request.Network.Secrets {
		if spec := grant.Inline; spec != nil && (spec.FromCommand != "" || spec.OAuth != nil && spec.OAuth.File != nil) {
			return api.Errorf(api.Unsupported, "the login for %s is renewed on this machine, and cannot be lent to %s", grant.Holder(), a.hostName).
				WithHint("Put a key or a long-lived token in the agent's variable, or store it there with `paddock secret set`.")
		}
	}
	return nil
}

// errConnectionLost marks a command that may still be running on a remote host.
var errConnectionLost = errors.New("the connection was lost")

func (a *app) explainLoss(err error, sandbox, process string) error {
	if !a.client.IsRemote() || !errors.Is(err, client.ErrLost) || !api.IsKind(err, api.Unavailable) && !api.IsKind(err, api.Denied) {
		return err
	}
	return api.Errorf(api.Unavailable, "%w, and the command goes on: %s", errConnectionLost, strings.TrimPrefix(err.Error(), client.ErrLost.Error()+": ")).
		WithHint("Come back to it with `paddock attach %s %s`.", sandbox, process)
}

// relayCommand is the other end of --host ssh://.
func (a *app) relayCommand() *cobra.Command {
	var noStart bool
	cmd := &cobra.Command{
		Use: "relay", Short: "Carry the API over stdin and stdout, for ssh", Hidden: true, Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) (err error) {
			if noStart {
				if a.client, err = client.New(client.WithoutStart()); err != nil {
					return err
				}
			}
			return remote.Relay(context.Background(), a.stdin, a.stdout, a.client.DialDaemon)
		},
	}
	cmd.Flags().BoolVar(&noStart, "no-start", false, "start no daemon")
	return cmd
}
