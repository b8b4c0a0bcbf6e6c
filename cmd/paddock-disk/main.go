// Command paddock-disk serves one sandbox's files to its gVisor kernel. The
// daemon starts it.
package main

import (
	"fmt"
	"os"

	"github.com/paddock-sandbox/paddock/internal/driver/gvisor/fileserver"
	"github.com/paddock-sandbox/paddock/internal/hostproc"
)

func main() {
	hostproc.AwaitRelease()
	if err := fileserver.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
