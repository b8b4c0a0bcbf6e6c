//go:build linux

package e2e

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/lab"
)

// The values share a beginning, which secretPattern finds without holding it.
const (
	firstValue    = "madeup-value-first-7f3a"
	secondValue   = "madeup-value-second-91c2"
	secretPattern = "madeup-valu[e]-"
)

// secretSandbox runs scripts in one sandbox.
type secretSandbox struct {
	*Env
	id string
}

func (s secretSandbox) sh(script string) Result {
	return s.Run("exec", s.id, "--", "sh", "-ec", script)
}

func (s secretSandbox) curl(arguments string) Result {
	return s.sh(`curl -sS --max-time 200 -H "Authorization: Bearer $KEY" ` + arguments)
}

func wantAuthorization(t *testing.T, origin *lab.Origin, want string) {
	t.Helper()
	requests := origin.Requests()
	if len(requests) == 0 || requests[len(requests)-1].Header.Get("Authorization") != "Bearer "+want {
		t.Fatalf("the last request should carry %q: %+v", want, requests)
	}
}

// echoKey repeats a request's key in the way that the path asks for.
func echoKey(w http.ResponseWriter, r *http.Request) {
	key := r.Header.Get("Authorization") + r.FormValue("key")
	w.Header().Set("X-Echo", key)
	switch r.URL.Path {
	case "/away":
		http.Redirect(w, r, "https://other.example.com/", http.StatusFound)
	case "/gzip":
		w.Header().Set("Content-Encoding", "gzip")
		packer := gzip.NewWriter(w)
		defer packer.Close()
		fmt.Fprint(packer, key)
	case "/split":
		w.Header().Set("Trailer", "X-Late")
		for _, c := range key {
			fmt.Fprint(w, string(c))
			w.(http.Flusher).Flush()
		}
		w.Header().Set("X-Late", key)
	case "/broken":
		panic(http.ErrAbortHandler)
	default:
		fmt.Fprint(w, key)
	}
}

// gitHost serves one empty repository to whoever has the password.
func gitHost(t *testing.T, password string) (handler http.Handler, repository string) {
	root := t.TempDir()
	git, _ := exec.LookPath("git")
	if out, err := exec.Command(git, "init", "--bare", "-b", "main", root+"/repo.git").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=git"}}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, got, _ := r.BasicAuth(); got != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	}), root + "/repo.git"
}

func TestSecretIsUsedAndNeverSeen(t *testing.T) {
	EachTier(t, func(t *testing.T, e *Env) {
		l := e.Lab()
		service := l.HTTPS("api.example.com", http.HandlerFunc(echoKey))
		remember := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, firstValue) })
		plain, other := l.HTTP("api.example.com", remember), l.HTTPS("other.example.com", nil)
		impostor := lab.NewCA(t).Issue("bad.example.com")
		config := l.TLS("bad.example.com")
		config.Certificates[0] = impostor
		untrusted := l.Serve("bad.example.com", 443, config, nil)
		backend, repository := gitHost(t, firstValue)
		l.HTTPS("git.example.com", backend)

		setSecret(e, "\uFEFF"+firstValue+"\r\n", "KEY", "--host", "api.example.com", "--host", "git.example.com,bad.example.com", "--query", "key").WantStatus(0)
		s := secretSandbox{e, e.Create("--secret", "KEY", "--allow", "other.example.com", "-e", "KEY="+firstValue, "-e", "CONTROL=madeup-control")}
		placeholder := s.sh(`printf %s "$KEY"`).Stdout
		echo := "Bearer " + placeholder

		for _, arguments := range []string{"/", "/ --http1.1", "/gzip --compressed", "/split", "/split --http1.1", "/ -r 0-15"} {
			result := s.curl("-D /dev/stderr https://api.example.com" + arguments).WantStatus(0).WantStdout(echo).WantInStderr(echo)
			if wantAuthorization(t, service, firstValue); strings.Contains(result.Stderr, firstValue) {
				t.Errorf("a header or trailer holds the value: %s", result)
			}
		}
		s.sh(`curl -sS "https://api.example.com/?key=$KEY"; curl -sS "https://api.example.com/broken?key=$KEY" -o /tmp/error`).WantStdout(placeholder)
		if uri := service.Requests()[6].URI; uri != "/?key="+firstValue {
			t.Errorf("the query arrived as %s", uri)
		}

		for arguments, origin := range map[string]*lab.Origin{
			"https://other.example.com/": other, "--location-trusted https://api.example.com/away": other,
			"http://api.example.com/": plain, "-X TRACE https://api.example.com/": service,
		} {
			s.curl(arguments).WantStatus(0)
			wantAuthorization(t, origin, placeholder)
		}
		s.curl("http://api.example.com/").WantStdout(placeholder)
		if result := s.curl("-fk https://bad.example.com/"); result.Status == 0 || len(untrusted.Requests()) > 0 || untrusted.Connections() == 0 {
			t.Errorf("with a bad certificate: %s", result)
		}

		s.sh(`cd; git clone -q "https://git:$KEY@git.example.com/repo.git"; cd repo
			git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m pushed; git push -q origin HEAD:main
			git clone -q "https://git:$KEY@git.example.com/repo.git" again; git -C again log --format=%s`).WantStatus(0).WantStdout("pushed\n")
		if out, err := exec.Command("git", "-C", repository, "log", "--format=%s").Output(); string(out) != "pushed\n" {
			t.Errorf("the server has %q, %v", out, err)
		}
		wantNoValue(t, s)
	})
}

// wantNoValue searches the guest and the host. Each search must find a variable that was passed in clear.
func wantNoValue(t *testing.T, s secretSandbox) {
	t.Helper()
	s.sh("env > /tmp/environment")
	reports := s.Must("net", "log", "--json", s.id) + s.Must("secret", "ls", "--json") + s.Must("inspect", "--json", s.id) + fmt.Sprint(s.Processes())
	if strings.Contains(reports, firstValue) || !strings.Contains(strings.Join(strings.Fields(reports), ""), `"secrets":["KEY"]`) {
		t.Errorf("the reports hold the value, or not the secret's name: %s", reports)
	}
	for pattern, want := range map[string]bool{"madeup-contro[l]": true, secretPattern: false} {
		search := "grep -rlsa '" + pattern + "' "
		inside := s.Run("exec", "--user", strongestUser(s.Env, s.id), s.id, "--", "sh", "-c", search+"/proc/[0-9]*/environ /proc/[0-9]*/cmdline /etc /home /root /tmp /run /var /workspace /.paddock").Stdout
		outside := s.Shell(search + `"$PADDOCK_HOME" || true`)
		if (inside != "") != want || (outside != "") != want {
			t.Errorf("%s was found in the guest's %q and the host's %q", pattern, inside, outside)
		}
	}
}

func TestSecretChangesReachARunningSandbox(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		l := e.Lab()
		service, second := l.HTTPS("api.example.com", nil), l.HTTPS("second.example.com", nil)
		setSecret(e, firstValue, "KEY", "--host", "api.example.com", "--host", "second.example.com", "--max-requests", "3").WantStatus(0)
		s := secretSandbox{e, e.Create("--secret", "KEY")}
		s.curl("-f https://second.example.com/").WantStatus(0)

		// One connection, with a request for each line of input.
		kept := e.Command("exec", s.id, "--", "python3", "-uc", `
import http.client, os, sys
conn = http.client.HTTPSConnection("api.example.com")
for line in sys.stdin:
    try:
        conn.request("GET", "/", headers={"Authorization": "Bearer " + os.environ["KEY"]})
        reply = conn.getresponse()
        print(line.strip(), reply.status, reply.read())
    except (OSError, http.client.HTTPException):
        conn.close()
        print(line.strip(), "cut")`).Start()
		ask := func(step, want string) {
			t.Helper()
			kept.Send(step + "\n")
			kept.Expect(step + " " + want)
		}
		ask("first", "200")
		wantAuthorization(t, service, firstValue)
		setSecret(e, secondValue, "KEY").WantStatus(0)
		ask("rotated", "200")
		if wantAuthorization(t, service, secondValue); service.Connections() != 1 {
			t.Errorf("the rotation took %d connections", service.Connections())
		}

		e.Must("daemon", "stop")
		s.curl("-f https://api.example.com/ https://api.example.com/").WantStatus(0)
		s.curl("-i https://api.example.com/").WantInStdout("403", "cap of 3 requests")
		e.Run("secret", "ls").WantInStdout("used up", "3 of 3")
		e.Run("create", "--secret", "KEY").WantStatus(1).WantInStderr("cap of 3 requests")

		setSecret(e, secondValue, "KEY", "--host", "api.example.com", "--expires", "1s").WantStatus(0)
		WaitFor(t, "the expiry", func() bool { return strings.Contains(e.Must("secret", "ls"), "expired") })
		s.curl("https://api.example.com/").WantInStdout("KEY expired")
		if result := s.curl("-f https://second.example.com/"); result.Status == 0 || len(second.Requests()) != 1 || len(service.Requests()) != 4 {
			t.Errorf("a request passed the cap, the expiry or the narrowing: %s", result)
		}

		setSecret(e, secondValue, "KEY", "--host", "api.example.com").WantStatus(0)
		ask("restarted", "cut")
		ask("renewed", "200")
		e.Must("secret", "rm", "KEY")
		if ask("removed", ""); strings.Contains(kept.Stdout(), "removed 200") || len(service.Requests()) != 5 {
			t.Errorf("a request passed after the removal: %s", kept.Stdout())
		}
	})
}

func TestSecretSources(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		l := e.Lab()
		service := l.HTTPS("api.example.com", nil)
		var refreshes atomic.Int32
		l.HTTPS("auth.example.com", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			fmt.Fprintf(w, `{"access_token": "access-%d", "refresh_token": "refresh-next", "expires_in": 3600}`, refreshes.Add(1))
		}))

		prompt := e.Command("secret", "set", "TYPED", "--host", "api.example.com").StartPTY()
		prompt.Expect("Value")
		prompt.Send("madeup-typed\r")
		if result := prompt.Wait().WantStatus(0); strings.Contains(result.Stdout, "madeup-typed") {
			t.Errorf("the value was shown: %s", result)
		}
		e.Shell(`MINE=madeup-old paddock secret set FROM_ENV --host api.example.com --from-env MINE
			echo madeup-before > "$HOME/token"
			paddock secret set FROM_COMMAND --host api.example.com --from-command 'cat ~/token' --refresh 1s
			echo madeup-after > "$HOME/token"`)
		e.Environ = append(e.Environ, "MINE=madeup-new")
		e.WriteFile("paddock.toml", "secret = ['TYPED', 'FROM_ENV:KEY', 'FROM_COMMAND']\n")
		e.Run("create").WantStatus(1).WantInStderr("approve", "FROM_ENV")
		e.Must("config", "approve")
		s := secretSandbox{e, e.Create()}
		send := func(variable string) {
			s.sh(`curl -fsS -H "Authorization: Bearer $` + variable + `" https://api.example.com/`).WantStatus(0)
		}
		send("TYPED")
		wantAuthorization(t, service, "madeup-typed")
		send("KEY")
		wantAuthorization(t, service, "madeup-new")
		WaitFor(t, "the command's new output", func() bool {
			send("FROM_COMMAND")
			return strings.Contains(fmt.Sprint(service.Requests()), "madeup-after")
		})

		login := &api.SecretSpec{Hosts: []string{"api.example.com"}, OAuth: &api.OAuth{RefreshToken: "refresh-first", TokenURL: "https://auth.example.com/token"}}
		sandbox, err := e.Client().Create(t.Context(), api.CreateRequest{Network: api.Network{Secrets: []api.SecretGrant{
			{Name: "LOGIN", Variable: "KEY", Placeholder: "sk-shaped-placeholder", Inline: login},
		}}})
		if err != nil || sandbox.Network.Secrets[0].Inline != nil {
			t.Fatalf("%+v, %v", sandbox, err)
		}
		s.id = sandbox.ID
		send("KEY")
		e.Must("daemon", "stop")
		s.curl("-f https://api.example.com/ -o /dev/null; printenv KEY").WantStdout("sk-shaped-placeholder\n")
		wantAuthorization(t, service, "access-1")
		inline := func() string { return e.Shell(`find "$PADDOCK_HOME/secrets" -name 'inline-*'`) }
		before := inline()
		if e.Must("rm", s.id); before == "" || inline() != "" {
			t.Errorf("the sandbox's own secret was %q, and is %q", before, inline())
		}
	})
}

func TestKeysInClearNeedAFlagWithOpenEgress(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		e.Lab()
		const key = "API_TOKEN=madeup-clear"
		e.WriteFile("vars", key+"\n")
		e.Run("run", "--env-file", "vars", "--allow", "*", "--", "true").WantStatus(125).WantInStderr("--secret API_TOKEN", "--expose-keys")
		e.Run("run", "-e", key, "--allow", "*", "--expose-keys", "--", "true").WantStatus(0).WantInStderr("warning")
		e.Run("create", "--name", "keyed", "-e", key).WantStatus(0).WantInStderr("warning", "--secret API_TOKEN")
		e.Run("net", "allow", "keyed", "*").WantStatus(1).WantInStderr("API_TOKEN", "--expose-keys")
		e.Must("net", "allow", "keyed", "example.com")
		e.Must("net", "allow", "--expose-keys", "keyed", "*")

		if result := e.Run("create", "--name", "open", "--allow", "*", "-e", "CI=1").WantStatus(0); strings.Contains(result.Stderr, "--secret") {
			t.Errorf("a plain variable got a warning: %s", result)
		}
		e.Run("exec", "-e", key, "open", "--", "true").WantStatus(125).WantInStderr("--expose-keys")
		e.Must("exec", "-e", key, "--expose-keys", "open", "--", "true")

		e.Must("run", "--name", "later", "-e", key, "--", "touch", "new")
		e.Must("run", "--continue", "--allow", "*", "--expose-keys", "--", "true")
		e.Must("run", "--name", "clean", "--", "touch", "new")
		e.Run("run", "--continue", "-e", key, "--allow", "*", "--allow", "@github", "--", "true").WantStatus(125).WantInStderr("--expose-keys")
		e.Run("net", "ls", "clean").WantInStdout("nothing")
		e.Run("create", "--secret", "MISSING").WantStatus(1).WantInStderr("paddock secret set MISSING")
	})
}
