//go:build linux

package e2e

import (
	"path/filepath"
	"testing"
)

func TestConfigFilesHoldTheFlagsDefaults(t *testing.T) {
	e := NewOrdinary(t)
	e.Environ = append(e.Environ, "MINE=mine")
	e.WriteFile(filepath.Join(e.PaddockHome, "paddock.toml"), "memory = '1G'\ndisk = '2G'\npids = 300\nenv = ['MINE']\n")
	e.WriteFile("paddock.toml", "\uFEFFdisk = \"1G\"\r\npids = 200\r\nexclude = ['hidden']\r\n[env]\r\nGREETING = 'hello'\r\n")
	e.WriteFile("hidden", "")
	e.Run("run", "--name", "dev", "--pids", "100", "--", "sh", "-c", "echo $MINE $GREETING; ls").
		WantStatus(0).WantStdout("mine hello\npaddock.toml\n")
	if limits := e.Inspect("dev").Limits; limits.MemoryBytes != 1<<30 || limits.DiskBytes != 1<<30 || limits.Processes != 100 {
		t.Errorf("limits = %+v", limits)
	}
	e.Run("config", "show").WantStatus(0).WantInStdout(`disk = "1G"`, "project/paddock.toml:1", "state/paddock.toml:1")

	e.WriteFile("paddock.toml", "\nmemroy = '1G'\n")
	e.Run("run", "--", "echo", "ran").WantStatus(125).WantStdout("").WantInStderr("paddock.toml:2", `Did you mean "memory"?`)
}

func TestAProjectCannotWidenAccessUnapproved(t *testing.T) {
	e := NewOrdinary(t)
	e.Environ = append(e.Environ, "TOKEN=token")
	e.WriteFile("../home/notes/key", "key\n")
	e.WriteFile("paddock.toml", "share = ['~/notes']\n")
	look := []string{"--", "sh", "-c", `echo "$(cat "$0/notes/key" 2>/dev/null)|$TOKEN"`, e.Home}
	run := func(flags ...string) *Command {
		return e.Command(append(append([]string{"run"}, flags...), look...)...)
	}

	piped := run().Start()
	_, _ = piped.Stdin.Write([]byte("y\n")) // it may have exited already
	piped.Wait().WantStatus(125).WantStdout("").WantInStderr(e.Home+"/notes", "paddock config approve")
	run("--no-project-config").Run().WantStatus(0).WantStdout("|\n")
	e.Run("config", "approve").WantStatus(0).WantInStderr(e.Home + "/notes")
	run().Run().WantStatus(0).WantStdout("key|\n")

	// An agent adds to the file, on the live folder.
	e.Must("run", "--mount", "--", "sh", "-c", `echo "env = ['TOKEN']" >> paddock.toml`)
	run().Run().WantStatus(125).WantStdout("").WantInStderr("TOKEN")
	answer := func(typed string) Result {
		p := run().StartPTY()
		p.Expect("[y/N]")
		p.Send(typed)
		return p.Wait()
	}
	answer("\n").WantStatus(125)
	answer("y\n").WantStatus(0).WantInStdout("key|token")
	run().Run().WantStatus(0).WantStdout("key|token\n")

	e.Must("config", "revoke")
	e.Run("create").WantStatus(1).WantInStderr("paddock config approve")
	e.Run("config", "show", "--json").WantInStdout(`"approved": false`)
	if listed := e.Shell("ls -A"); listed != "paddock.toml\n" {
		t.Errorf("the project holds %q", listed)
	}
}
