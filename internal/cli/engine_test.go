package cli

import "testing"

func TestAnEngineIsKnownOnlyAsACommand(t *testing.T) {
	for line, want := range map[string]bool{
		"docker compose up": true, "sudo -E /usr/bin/dockerd": true, "bash -ec podman ps": true, "sh -c make && docker build .": true,
		"grep -c docker notes": false, "cat docker-compose.yml": false, "dockerize": false, "claude -p fix the docker file": false,
	} {
		if engineCall.MatchString(line) != want {
			t.Errorf("%q: want %v", line, want)
		}
	}
}
