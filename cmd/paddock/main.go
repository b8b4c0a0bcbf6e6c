// Command paddock runs commands and AI agents in sandboxes.
package main

import (
	"os"

	"github.com/paddock-sandbox/paddock/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
