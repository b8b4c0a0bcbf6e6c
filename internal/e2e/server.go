//go:build linux

package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// Server is `paddock serve` in a sealed lab.
type Server struct {
	*Process
	// URL, Key and Domain are what `paddock env` says. The key's team is "default".
	URL, Key, Domain string
	// HTTP connects from inside the lab, and takes every host to be loopback.
	HTTP *http.Client

	env *Env
}

// Serve seals the Env and starts the server with these flags. From then on, every
// command of the Env has all of E2B's variables. Call UseBase first for an image.
func (e *Env) Serve(flags ...string) *Server {
	e.t.Helper()
	lab := e.Lab()
	if !e.Exists(e.dirs().Log()) {
		e.WriteFile(e.dirs().Log(), "")
	}
	const announcement = "Paddock is serving"
	earlier := strings.Count(e.ReadFile(e.dirs().Log()), announcement)
	// Its log goes where the checks at the test's end look.
	const script = `exec paddock serve "$@" 2>>"$PADDOCK_HOME/daemon.log"`
	s := &Server{env: e, Process: e.HostCommand("/bin/sh", append([]string{"-c", script, "sh"}, flags...)...).Start()}
	e.t.Cleanup(func() {
		if !s.Ended() {
			s.Signal(syscall.SIGTERM)
			s.Wait().WantStatus(0)
		}
	})
	WaitFor(e.t, "the server", func() bool { return s.Ended() || strings.Count(s.Log(), announcement) > earlier })
	if s.Ended() {
		e.t.Fatalf("the server did not start:\n%s", s.Log())
	}
	var variables map[string]string
	e.Run("env", "--json", "--no-base").WantStatus(0).JSON(&variables)
	for name, value := range variables {
		e.Environ = append(e.Environ, name+"="+value)
	}
	s.URL, s.Key, s.Domain = variables["E2B_API_URL"], variables["E2B_API_KEY"], variables["E2B_DOMAIN"]
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(lab.CA.PEM)
	s.HTTP = &http.Client{Transport: &http.Transport{DialContext: e.dialLoopback, TLSClientConfig: &tls.Config{RootCAs: roots}}}
	e.t.Cleanup(s.HTTP.CloseIdleConnections)
	return s
}

// Log is what the daemon has logged so far.
func (s *Server) Log() string { return s.env.ReadFile(s.env.dirs().Log()) }

// NewKey makes a key, and its team if need be.
func (s *Server) NewKey(team string) string {
	s.env.t.Helper()
	return strings.TrimSpace(s.env.Must("key", "create", "--team", team))
}

// Call makes one request, to a path of the API or to a whole URL. Headers are
// name, value, name, value; no key is sent unless they have one.
func (s *Server) Call(method, target, body string, headers ...string) (status int, reply string) {
	e := s.env
	e.t.Helper()
	if strings.HasPrefix(target, "/") {
		target = s.URL + target
	}
	request, err := http.NewRequestWithContext(e.t.Context(), method, target, strings.NewReader(body))
	e.must(err)
	for ; len(headers) > 1; headers = headers[2:] {
		request.Header.Set(headers[0], headers[1])
	}
	response, err := s.HTTP.Do(request)
	e.must(err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	e.must(err)
	return response.StatusCode, string(data)
}

// Node prepares `node args...` in a copy of testdata/node that has the pinned npm packages, as in
// s.Node("files.mjs").Run().WantStatus(0). The E2B CLI is node_modules/.bin/e2b. To add a
// package, run `npm install --package-lock-only --save-exact NAME` in testdata/node.
func (s *Server) Node(args ...string) *Command {
	s.env.t.Helper()
	return s.env.Node(args...)
}

// Node is the Server's Node for a test that needs no server. It seals the Env.
func (e *Env) Node(args ...string) *Command {
	e.t.Helper()
	e.Lab()
	dir := filepath.Join(e.Root, "node")
	if !e.Exists(dir) {
		install := exec.CommandContext(e.t.Context(), "../../scripts/node-deps.sh") // `make test-deps` has done the work
		install.Stderr = os.Stderr
		modules, err := install.Output()
		e.must(err)
		e.must(exec.CommandContext(e.t.Context(), "sh", "-ec", `mkdir "$0"; tar -C testdata/node --exclude node_modules -c . | tar -C "$0" -x`, dir).Run())
		e.must(os.Symlink(strings.TrimSpace(string(modules)), filepath.Join(dir, "node_modules")))
		e.Own(dir)
	}
	command := e.HostCommand("/usr/bin/env", append([]string{"node"}, args...)...)
	command.Dir, command.Timeout = dir, 2*patience
	command.Env = []string{"NODE_EXTRA_CA_CERTS=" + e.lab.CAFile(), "NO_UPDATE_NOTIFIER=1"}
	return command
}
