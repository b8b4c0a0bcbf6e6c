//go:build linux

package main

import (
	_ "embed"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	sealed "github.com/paddock-sandbox/paddock/internal/lab"
)

//go:embed sdk.mjs
var sdkScript []byte

var sdkImages = flag.String("images", "", "a Paddock's images `folder`, which the sdk groups copy so as not to make theirs")

// sdk is E2B's JavaScript SDK and a server, in a network with no way out.
type sdk struct {
	*paddock
	network *sealed.Lab
	steps   io.Writer
	times   io.Reader
}

// noTest is as much of a test as the sealed network needs.
type noTest struct{ testing.TB }

func (noTest) Helper()                           {}
func (noTest) Fatal(args ...any)                 { log.Fatal(args...) }
func (noTest) Fatalf(format string, args ...any) { log.Fatalf(format, args...) }

func (l *lab) newSDK(image string) (*sdk, error) {
	s := &sdk{network: sealed.Start(noTest{})}
	l.undo = append(l.undo, func() error { s.network.Close(); return nil })
	var err error
	if s.paddock, err = l.newPaddock(poolOn, "PADDOCK_BASE_FROM=apt"); err != nil {
		return nil, err
	}
	settle := func() error { return s.do("sync") } // writing the image back must not slow what is timed
	return s, repeat(1, func() error { return s.provide(image) }, settle, s.installSDK, s.serve, s.startNode)
}

// provide runs before the network is sealed, and leaves no daemon outside it.
func (s *sdk) provide(image string) error {
	if *sdkImages == "" {
		_, err := s.cli("image", "pull", image)
		return errors.Join(err, s.close())
	}
	from, err := filepath.Abs(*sdkImages)
	if err := errors.Join(err, s.close()); err != nil {
		return err
	}
	return s.do("cp", "-aT", from, filepath.Join(s.home, "images"))
}

func (s *sdk) installSDK() error {
	modules, err := output(exec.CommandContext(s.ctx, "scripts/node-deps.sh"))
	if err != nil {
		return err
	}
	return errors.Join(os.Symlink(modules, filepath.Join(s.dir, "node_modules")), os.WriteFile(filepath.Join(s.dir, "sdk.mjs"), sdkScript, 0o644))
}

// seal returns cmd as it is run inside the network.
func (s *sdk) seal(cmd *exec.Cmd) *exec.Cmd {
	argv := s.network.Wrap(os.Geteuid(), os.Getegid(), s.dir, cmd.Args...)
	inside := s.command(argv[0], argv[1:]...)
	inside.Env = cmd.Env
	return inside
}

func (s *sdk) serve() error {
	server := s.seal(s.cliCommand("serve", "--log-level", "error"))
	server.Stderr = os.Stderr
	if err := server.Start(); err != nil {
		return err
	}
	s.undo = append(s.undo, func() error { return errors.Join(s.close(), server.Wait()) })
	return s.await("the server", func() (bool, error) {
		_, err := s.client.DaemonStatus(s.ctx)
		return err == nil, nil
	})
}

func (s *sdk) startNode() error {
	text, err := s.cli("env", "--json", "--no-base")
	var variables map[string]string
	if err := errors.Join(err, json.Unmarshal([]byte(text), &variables)); err != nil {
		return err
	}
	node := s.seal(s.command("node", "sdk.mjs"))
	for name, value := range variables {
		node.Env = append(node.Env, name+"="+value)
	}
	node.Stderr = os.Stderr
	steps, inErr := node.StdinPipe()
	times, outErr := node.StdoutPipe()
	if err := errors.Join(inErr, outErr, node.Start()); err != nil {
		return err
	}
	s.steps, s.times = steps, times
	s.undo = append(s.undo, func() error { return errors.Join(steps.Close(), node.Wait()) })
	return nil
}

// step returns what has the script take one step, and adds its time to into, if that is set.
func (s *sdk) step(line string, into *samples) func() error {
	return func() error {
		fmt.Fprintln(s.steps, line)
		var ms float64
		if _, err := fmt.Fscanln(s.times, &ms); err != nil {
			return fmt.Errorf("the step %s failed: %w", strings.Fields(line)[0], err)
		}
		if into != nil {
			*into = append(*into, ms)
		}
		return nil
	}
}
