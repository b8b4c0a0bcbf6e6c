package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/console"
	"github.com/paddock-sandbox/paddock/internal/paths"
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
daemon stops. Run this again for another link.

For a remote host, this command serves the console itself, until Ctrl-C.`,
		Example: `  paddock ui
  paddock ui --port 8000 --no-open
  paddock ui --stop`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case a.client.IsRemote():
				return a.serveConsole(cmd.Context(), opts)
			case opts.stop:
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

// serveConsole stands in for a remote daemon, which has neither the user's loopback nor their folders.
func (a *app) serveConsole(ctx context.Context, opts uiOptions) error {
	if opts.stop {
		return badUsage{api.Errorf(api.Invalid, "the console of a remote host ends with the command that opened it").WithHint("Press Ctrl-C there.")}
	}
	dirs, err := paths.Default()
	if err == nil {
		_, err = a.client.DaemonStatus(ctx) // any question from ssh comes before the link
	}
	if err != nil {
		return err
	}
	host := &console.Host{Client: a.client, Dirs: dirs}
	login, err := host.Open(api.ConsoleRequest{Port: int(opts.port)})
	if err != nil {
		return err
	}
	defer host.Close()
	ctx, stopCatching := catchInterrupt(ctx)
	if err = a.presentLogin(login, opts); err == nil {
		a.sayf("serving until Ctrl-C")
		<-ctx.Done()
	}
	_ = stopCatching() // a signal is the ordinary way to end
	return err
}

func (a *app) stopConsole(cmd *cobra.Command) error {
	passive, err := passiveClient(cmd)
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
