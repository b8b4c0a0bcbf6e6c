//go:build linux && work

package e2e

import (
	"bytes"
	"context"
	"fmt"
	"image/png"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"

	"github.com/paddock-sandbox/paddock/api"
)

func TestWorkPostgreSQL(t *testing.T) {
	const (
		start = `PATH=$(echo /usr/lib/postgresql/*/bin | tr ' ' :):$PATH; export PGDATA=~/data PGHOST=localhost PGDATABASE=postgres
			start() { pg_ctl -swt 600 -o '-k /tmp' -l ~/log start || { cat ~/log; false; }; }; `
		count = `psql -Atc 'select count(*), sum(delta) = (select sum(abalance) from pgbench_accounts) from pgbench_history'`
	)
	everywhere(t, func(t *testing.T, e *Env) {
		id := e.Create()
		mustWork(e, id, start+"initdb --no-sync >/dev/null; start; pgbench -iq -I dtGp; pgbench -c 4 -t 25 >/dev/null; "+count).WantStdout("100|t\n")
		if tierHas(e, api.CanKeepMemory) {
			e.Must("pause", id)
			mustWork(e, id, start+count).WantStdout("100|t\n")
		}
		// What was committed outlasts the sandbox's death, through the server's own recovery.
		crashProcess(t, e, e.Inspect(id).PID)
		awaitState(t, e, id, api.Crashed)
		e.Must("start", id)
		mustWork(e, id, start+"rm -f ~/data/postmaster.pid /tmp/.s.PGSQL*; start; grep -c 'automatic recovery' ~/log; "+count).WantStdout("1\n100|t\n")
	})
}

// hotReload starts the site's dev server. The function that it returns makes an edit, and waits until the server announces and serves it.
func hotReload(t *testing.T, e *Env, id string) (reloadsOn func(edit func(text string))) {
	t.Helper()
	mustWork(e, id, "npm ci --omit=dev")
	e.Must("exec", "--detach", id, "--", "npm", "run", "dev")
	mustWork(e, id, "curl -fsS --retry 300 --retry-delay 1 --retry-connrefused localhost:3000/main.js")
	c := e.Client()
	web := &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return c.Dial(ctx, id, 3000) },
	}}
	module := func() string {
		reply, err := web.Get("http://localhost:3000/main.js")
		e.must(err)
		defer reply.Body.Close()
		text, err := io.ReadAll(reply.Body)
		e.must(err)
		return string(text)
	}
	socket, _, err := websocket.Dial(t.Context(), "ws://localhost:3000", &websocket.DialOptions{HTTPClient: web, Subprotocols: []string{"vite-hmr"}})
	e.must(err)
	t.Cleanup(func() { _ = socket.CloseNow() })
	var announced atomic.Bool
	go func() {
		for {
			_, message, err := socket.Read(t.Context())
			if err != nil {
				return
			}
			if bytes.Contains(message, []byte(`"js-update"`)) {
				announced.Store(true)
			}
		}
	}()
	edits := 0
	return func(edit func(text string)) {
		t.Helper()
		// Vite's watcher drops an edit that follows another within 50 ms, so one may be repeated.
		for range 3 {
			edits++
			text := fmt.Sprint("edit-", edits)
			edit(text)
			if eventually(patience/10, func() bool { return announced.Swap(false) && strings.Contains(module(), text) }) {
				return
			}
		}
		t.Fatalf("no update came:\n%s", e.Run("logs", id))
	}
}

func replaceText(text string) string { return "sed -Ei 's/first|edit-[0-9]+/" + text + "/' main.js" }

func TestWorkDevServerReloadsOnEditsAndSyncs(t *testing.T) {
	everywhere(t, func(t *testing.T, e *Env) {
		checkOut(e, siteDir)
		serveNPM(e)
		id := e.Create("--workspace", ".", "--allow", "@npm")
		reloadsOn := hotReload(t, e, id)
		reloadsOn(func(text string) { e.Shell(replaceText(text) + "; paddock sync " + id) })
		reloadsOn(func(text string) { mustWork(e, id, replaceText(text)) })
	})
}

func TestWorkDevServerReloadsOnAMount(t *testing.T) {
	everywhere(t, func(t *testing.T, e *Env) {
		checkOut(e, siteDir)
		serveNPM(e)
		flags := []string{"--workspace", ".", "--mount", "--allow", "@npm"}
		if tierHas(e, api.HasOwnKernel) {
			flags = append(flags, "-e", "CHOKIDAR_USEPOLLING=1")
		}
		reloadsOn := hotReload(t, e, e.Create(flags...))
		reloadsOn(func(text string) { e.Shell(replaceText(text)) })
		reloadsOn(func(text string) { e.Shell("echo 'document.title = `" + text + "`' >>main.js") })
	})
}

// paintedPage is blue only once its script has run.
const paintedPage = `<body><script>document.body.style.background = "#00f"; document.body.append("sum " + 6 * 7)</script>`

func TestWorkChromium(t *testing.T) {
	const browse = `chromium --headless --no-sandbox --disable-gpu --disable-background-networking --no-first-run `
	// As docs/compatibility.md says.
	const trust = `mkdir -p ~/.pki/nssdb; certutil -d sql:$HOME/.pki/nssdb -A -n Paddock -t C,, -i /.paddock/certs/ca.pem; `
	everywhere(t, func(t *testing.T, e *Env) {
		e.Lab().HTTPS("site.example.com", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<!doctype html>", paintedPage) }))
		id := e.Create("--allow", "GET site.example.com")
		mustWork(e, id, trust+browse+"--screenshot=/tmp/page.png --dump-dom https://site.example.com").WantInStdout("sum 42")
		picture, err := png.Decode(strings.NewReader(e.Must("exec", id, "--", "cat", "/tmp/page.png")))
		e.must(err)
		if r, g, b, _ := picture.At(200, 200).RGBA(); r != 0 || g != 0 || b != 0xffff {
			t.Errorf("the page is painted %v", picture.At(200, 200))
		}
	})
}

func TestWorkTmuxAndVim(t *testing.T) {
	everywhere(t, func(t *testing.T, e *Env) {
		e.WriteFile("notes.txt", "original\n")
		e.Shell("git init -q; git add .; git commit -qm start")
		id := e.Create("--workspace", ".")
		first := e.Command("exec", id, "--", "tmux", "new-session", "vim notes.txt; echo back-$((6 * 7)); bash").StartPTY()
		first.Expect("original")
		says := func(command, text string) {
			t.Helper()
			WaitFor(t, command+" to say "+text, func() bool { return strings.Contains(guestShell(e, id, command).Stdout, text) })
		}
		first.Send("oaprès")
		says("tmux capture-pane -p", "après")
		first.Send("\x1b") // tmux would join it to a key that followed at once
		says("tmux capture-pane -p | grep -c INSERT", "0")
		first.Resize(30, 100)
		says("tmux display -p '#{window_width}'", "100")
		first.Send("\x02d")
		first.Wait().WantStatus(0).WantInStdout("detached")
		if tierHas(e, api.CanKeepMemory) {
			e.Must("pause", id)
		}

		second := e.Command("exec", id, "--", "tmux", "attach").StartPTY()
		second.Expect("après")
		second.Send(":wq\r")
		says("tmux capture-pane -p", "back-42")
		second.Send("exit\r")
		second.Wait().WantStatus(0)
		wantOnlyChanged(e, id, "notes.txt")
		wantText(t, e.ReadFile("notes.txt"), "original\naprès\n")
	})
}
