//go:build linux

package e2e

import (
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

func setSecret(e *Env, value string, args ...string) Result {
	command := e.Command(append([]string{"secret", "set"}, args...)...)
	command.Stdin = strings.NewReader(value)
	return command.Run()
}

func TestSecretCommands(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		e.Run("secret", "ls", "--json").WantStdout("[]\n")
		setSecret(e, "\uFEFFmadeup-piped\r\n", "PIPED", "--host", "https://API.example.com", "--max-requests", "5", "--expires", "7d").WantStatus(0)
		setSecret(e, "madeup-rotated", "PIPED").WantStatus(0)
		prompt := e.Command("secret", "set", "TYPED", "--host", "api.example.com").StartPTY()
		prompt.Expect("Value")
		prompt.Send("madeup-typed\r")
		e.Shell(`MINE=madeup-mine paddock secret set FROM_ENV --host api.example.com --from-env MINE
			paddock secret set FROM_COMMAND --host api.example.com --from-command 'echo madeup-printed'`)
		typed := prompt.Wait().WantStatus(0)
		e.Must("daemon", "stop")

		for _, result := range []Result{
			typed,
			e.Run("secret", "ls").WantInStdout("api.example.com:443", "0 of 5", "from now", "$MINE", "command", "TYPED"),
			e.Run("secret", "ls", "--json").WantStatus(0),
			e.Run("create", "--secret", "A=madeup-flag").WantStatus(2),
			e.Run("secret", "set", "A", "madeup-argument", "--host", "example.com").WantStatus(2),
			setSecret(e, "madeup-one\nmadeup-two\n", "A", "--host", "example.com").WantStatus(1).WantInStderr("line break"),
			setSecret(e, "madeup-unbound", "A").WantStatus(2).WantInStderr("--host"),
			setSecret(e, "", "PIPED").WantStatus(1).WantInStderr("empty"),
			e.Run("create", "-e", "API_TOKEN=madeup-clear").WantStatus(0).WantInStderr("warning", "--secret API_TOKEN"),
		} {
			if strings.Contains(result.Stdout+result.Stderr, "madeup-") {
				t.Errorf("a value was shown: %s", result)
			}
		}
		// The variable that went in clear shows that the search can find a value.
		if found := e.Shell(`grep -rhoa 'madeup-[a-z]\{4\}' "$PADDOCK_HOME" | sort -u`); found != "madeup-clea\n" {
			t.Errorf("the data folder holds %q", found)
		}

		e.Run("secret", "rm", "MISSING", "TYPED", "FROM_ENV", "FROM_COMMAND").WantStatus(1).WantInStderr("no secret MISSING")
		var left []api.Secret
		if e.Run("secret", "ls", "--json").JSON(&left); len(left) != 1 || left[0].State != api.SecretReady {
			t.Errorf("left: %+v", left)
		}
	})
}
