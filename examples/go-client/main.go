// Command go-client runs a script in a sandbox, forks it, and shows that the copies go their own ways.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	paddock, err := client.New() // the first call starts the daemon, if need be
	if err != nil {
		return err
	}
	defer paddock.Close()
	shell := func(id, script string) error {
		streams := client.Streams{Stdin: strings.NewReader(script), Stdout: os.Stdout, Stderr: os.Stderr}
		exit, err := paddock.Exec(ctx, id, api.Command{Argv: []api.Text{"sh", "-e"}}, streams)
		if err == nil && exit.Status != 0 {
			return fmt.Errorf("the script ended with status %d", exit.Status)
		}
		return err
	}

	sandbox, err := paddock.Create(ctx, api.CreateRequest{Limits: api.Limits{DiskBytes: 1 << 30}})
	if err != nil {
		return err
	}
	defer func() { _ = paddock.Remove(ctx, sandbox.ID, true) }()
	if err := shell(sandbox.ID, "printf shared >story"); err != nil {
		return err
	}
	forks, err := paddock.Fork(ctx, sandbox.ID, api.ForkRequest{})
	if err != nil {
		return err
	}
	defer func() { _ = paddock.Remove(ctx, forks[0].ID, true) }()
	if err := shell(forks[0].ID, "echo ', then the fork' >>story; cat story"); err != nil {
		return err
	}
	return shell(sandbox.ID, "echo ', then the original' >>story; cat story")
}
