//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

// webApp's server notes each of its starts, and takes a while over them.
const webApp = `FROM box AS site
COPY page.txt /src/
RUN mkdir /site && sed 's,.*,<h1>&</h1>,' /src/page.txt > /site/index.html
FROM box
RUN echo web:x:80:80::/srv:/bin/sh >> /etc/passwd
COPY --from=site --chown=web /site /srv
COPY --chmod=755 <<'EOF' /bin/serve
#!/bin/sh
cat /proc/sys/kernel/random/uuid >> /srv/starts
sleep 0.3
exec httpd -f -p 8080
EOF
USER web
WORKDIR /srv
`

func TestATemplateBeginsWithItsServerUp(t *testing.T) {
	e := newBuildEnv(t)
	e.Lab().HTTP("api.example.com", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "reached") }))
	const get = "wget -qO- 127.0.0.1:8080"
	flags := []string{"--start", "serve", "--ready", get, "--allow", "api.example.com"}
	e.WriteFile("page.txt", "one\n")
	first := e.build(webApp, flags...).WantStatus(0)
	wantCached(t, e.build(webApp, flags...).WantStdout(first.Stdout), 6)
	if images := e.images(); images[0].Template == nil || len(images[0].UsedBy) > 0 || strings.Contains(e.Must("snapshot", "ls"), "sha256") {
		t.Fatalf("the images are %+v", images)
	}

	// Both have the one server that the build started, and each its own settings.
	a := e.Create("--image", "app", "--no-workspace", "-e", "WHO=a")
	b := e.Create("--image", "app", "--no-workspace", "--allow", "api.example.com")
	saved := e.inside(a, get+"/starts").WantStatus(0).Stdout
	e.inside(b, get+"/starts").WantStdout(saved)
	e.inside(a, get+"; echo $WHO $PADDOCK_SANDBOX_ID; ! wget -qO- api.example.com").WantStatus(0).WantStdout("<h1>one</h1>\na " + a + "\n")
	e.inside(b, "wget -qO- api.example.com").WantStdout("reached\n")

	// With no memory to go on from, the start command runs again.
	wantNewServer := func(r Result) {
		t.Helper()
		if r.WantStatus(0).Stdout == saved {
			t.Fatalf("the server is the saved one: %s", r)
		}
	}
	e.Must("stop", b)
	wantNewServer(e.inside(b, get+"/starts"))
	wantNewServer(e.Run("run", "--rm", "--image", "app", "--", "sh", "-c", get+"/starts").WantInStderr("without this sandbox's workspace"))
	e.Shell("for f in " + e.PaddockHome + "/snapshots/*/memory/*.img; do chmod u+w $f; truncate -s 100 $f; done")
	wantNewServer(e.inImage("app", get+"/starts").WantInStderr("could not be restored"))

	// A failed build leaves the name as it was, and a good one moves it.
	e.WriteFile("page.txt", "two\n")
	e.build(webApp, "--start", "echo booting; sleep 300", "--ready", get, "--ready-timeout", "3s").
		WantStatus(1).WantInStderr("did not pass within 3s", "booting", "Connection refused")
	e.build(webApp, "--start", "echo broken; exit 4", "--ready", get).WantStatus(1).WantInStderr("status 4", "broken")
	e.inImage("app", get).WantStdout("<h1>one</h1>\n")
	e.build(webApp, flags...).WantStatus(0)
	e.inImage("app", get).WantStdout("<h1>two</h1>\n")
	e.inside(a, get).WantStdout("<h1>one</h1>\n")
	e.Must("image", "rm", "app")
	if left := e.Shell("ls " + e.PaddockHome + "/snapshots"); left != "" {
		t.Fatalf("saved memory is left: %s", left)
	}
}
