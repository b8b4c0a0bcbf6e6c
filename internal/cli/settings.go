package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/paths"
	"github.com/paddock-sandbox/paddock/internal/termsafe"
)

// sandboxFlags are the flags that run and create share.
type sandboxFlags struct {
	name            string
	noProjectConfig bool
	configFile      string
	given           config.Settings
}

// register adds a flag for each key of paddock.toml.
func (f *sandboxFlags) register(cmd *cobra.Command, forRun bool) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.name, "name", "", "call the sandbox `NAME`")
	for _, key := range config.Keys {
		if key.RunOnly && !forRun {
			continue
		}
		flags.VarPF(&settingFlag{key, &f.given}, key.Name, key.Short, key.Usage).NoOptDefVal = key.Bare
		if key.Choices != nil {
			// This fails only for a flag that does not exist.
			_ = cmd.RegisterFlagCompletionFunc(key.Name, cobra.FixedCompletions(key.Choices, cobra.ShellCompDirectiveNoFileComp))
		}
	}
	flags.BoolVar(&f.noProjectConfig, "no-project-config", false, "ignore the project's paddock.toml")
	flags.StringVar(&f.configFile, "config", "", "trust the settings in `FILE`, in place of the project's paddock.toml")
}

// settingFlag is the flag of one key.
type settingFlag struct {
	key   *config.Key
	given *config.Settings
}

func (f *settingFlag) Set(text string) error {
	value, err := f.key.Parse(text, ".")
	if err == nil {
		*f.given = append(*f.given, config.Setting{Key: f.key, Value: value})
	}
	return err
}

func (f *settingFlag) String() string { return "" }

// Type is for help, which takes the value's name from the usage text if there is one.
func (f *settingFlag) Type() string {
	if f.key.Bare == "true" {
		return "bool"
	}
	return ""
}

// settings lays the flags over the configuration files.
func (a *app) settings(flags *sandboxFlags) (config.Settings, error) {
	folder := cmp.Or(flags.given.Get(config.Workspace), ".")
	if flags.noProjectConfig || flags.configFile != "" {
		folder = ""
	}
	files, err := loadConfig(folder)
	if err != nil {
		return nil, err
	}
	for _, project := range files.Projects {
		if !project.Approved() && a.askToApprove(project) {
			if err := project.Approve(); err != nil {
				return nil, err
			}
		}
	}
	settings, err := files.Settings()
	if err == nil && flags.configFile != "" {
		var trusted config.Settings
		trusted, err = config.LoadTrusted(flags.configFile)
		settings = settings.Merge(trusted)
	}
	return settings.Merge(flags.given), err
}

// loadConfig reads the user's file and, unless folder is empty, its project's.
func loadConfig(folder string) (*config.Config, error) {
	dirs, err := paths.Default()
	if err != nil {
		return nil, err
	}
	if folder == "." {
		if folder, err = currentFolder(); err != nil {
			return nil, err
		}
	}
	return definePresets(config.Load(dirs.Config, folder))
}

func currentFolder() (string, error) {
	folder, err := os.Getwd()
	if err != nil {
		return "", api.Errorf(api.Invalid, "cannot find the current folder: %w", err).WithHint("Change to a folder that exists.")
	}
	return folder, nil
}

// askToApprove asks only a person: what is piped in is meant for the command.
func (a *app) askToApprove(project *config.Project) bool {
	if !term.IsTerminal(int(a.stdin.Fd())) || !term.IsTerminal(int(a.stderr.Fd())) {
		return false
	}
	a.sayf("%s asks for more access than a project gets by default:", termsafe.Line(project.File))
	for _, request := range project.Requests {
		fmt.Fprintln(a.stderr, "  "+termsafe.Line(request))
	}
	fmt.Fprint(a.stderr, "Allow this, now and until these settings change? [y/N] ")
	// A terminal gives one line a read, so nothing typed ahead is taken from the command.
	line := make([]byte, 256)
	n, err := a.stdin.Read(line)
	if err == io.EOF {
		fmt.Fprintln(a.stderr)
	}
	answer := strings.ToLower(strings.TrimSpace(string(line[:n])))
	return answer == "y" || answer == "yes"
}
