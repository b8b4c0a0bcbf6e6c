package cli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
)

type uiOptions struct {
	port         uint16
	noOpen, stop bool
}

func (a *app) uiCommand() *cobra.Command {
	var opts uiOptions
	cmd := &cobra.Command{
		Use:        "ui [flags]",
		SuggestFor: []string{"console", "dashboard", "web", "gui"},
		Short:      "Supervise your sandboxes in a browser",
		Long: `Has the daemon serve the console on this machine's loopback, prints a link that
logs one browser in, and opens it. The console goes on until --stop, or until the
daemon stops. Run this again for another link.`,
		Example: `  paddock ui
  paddock ui --port 8000 --no-open
  paddock ui --stop`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if opts.stop {
				return a.stopConsole(cmd)
			}
			login, err := a.client.OpenConsole(cmd.Context(), api.ConsoleRequest{Port: int(opts.port)})
			if err != nil {
				return err
			}
			return a.presentLogin(*login, opts)
		},
	}
	cmd.Flags().Uint16Var(&opts.port, "port", 0, fmt.Sprintf("listen on this `PORT` (default %d, or any free one)", api.DefaultConsolePort))
	cmd.Flags().BoolVar(&opts.noOpen, "no-open", false, "only print the link")
	cmd.Flags().BoolVar(&opts.stop, "stop", false, "stop serving, and log every browser out")
	cmd.MarkFlagsMutuallyExclusive("stop", "port")
	return cmd
}

func (a *app) stopConsole(cmd *cobra.Command) error {
	passive, err := client.New(client.WithoutStart())
	if err != nil {
		return err
	}
	if err := passive.CloseConsole(cmd.Context()); !errors.Is(err, client.ErrNoDaemon) {
		return err
	}
	return nil
}

func (a *app) presentLogin(login api.ConsoleLogin, opts uiOptions) error {
	if a.json {
		return a.printJSON(login)
	}
	if _, err := fmt.Fprintln(a.stdout, login.URL); err != nil {
		return err
	}
	switch {
	case !opts.noOpen && isTerminalFile(a.stdout) && openBrowser(login.URL):
		a.sayf("opening it in your browser. The link works once; run `paddock ui` for another")
	case os.Getenv("SSH_CONNECTION") != "":
		a.sayf("the link works once. From your own machine, first forward the port: ssh -L %d:127.0.0.1:%[1]d HOST", login.Port)
	default:
		a.sayf("open the link in a browser on this machine. It works once; run `paddock ui` for another")
	}
	return nil
}

// openBrowser reports whether a browser is on its way.
func openBrowser(url string) bool {
	var opener *exec.Cmd
	switch {
	case runtime.GOOS == "darwin":
		opener = exec.Command("open", url)
	case runtime.GOOS == "windows":
		opener = exec.Command("rundll32", "url.dll,FileProtocolHandler", url)
	case os.Getenv("DISPLAY") != "" || os.Getenv("WAYLAND_DISPLAY") != "":
		opener = exec.Command("xdg-open", url)
	default:
		return false
	}
	return opener.Start() == nil
}
