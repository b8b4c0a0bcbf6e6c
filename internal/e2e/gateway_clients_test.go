//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

// fetchers print what is at each of their arguments, with no setting of their own.
var fetchers = map[string]string{
	"curl":     `curl -fsS`,
	"sudo":     `sudo curl -fsS`,
	"node":     `node -e '(async () => { for (const url of process.argv.slice(1)) process.stdout.write(await (await fetch(url)).text()) })()'`,
	"python":   `python3 -c 'import sys, urllib.request as r; [print(r.urlopen(url).read().decode(), end="") for url in sys.argv[1:]]'`,
	"requests": `python3 -c 'import sys, requests; [print(requests.get(url).text, end="") for url in sys.argv[1:]]'`,
	"go":       `$TOOLS/fetch`,
	"java":     `java -XX:TieredStopAtLevel=1 -cp $TOOLS Fetch`,
}

// buildFetchers compiles the clients, and makes a JDK with roots of its own, as one from a tarball has.
func buildFetchers(t *testing.T, dir string) {
	t.Helper()
	const script = `mkdir "$0"
		CGO_ENABLED=0 go build -trimpath -o "$0/fetch" ./testdata/fetch
		javac -d "$0" testdata/fetch/Fetch.java
		home=$(dirname "$(dirname "$(readlink -f "$(command -v java)")")")
		mkdir -p "$0/jdk/bin" "$0/jdk/lib/server"
		cp -L "$home/bin/java" "$0/jdk/bin"
		cp -L "$home/lib/libjli.so" "$home/lib/libjava.so" "$0/jdk/lib"
		cp -L "$home/lib/server/libjvm.so" "$0/jdk/lib/server"
		cp -RL "$home/lib/security" "$0/jdk/lib"
		ln -s "$home/conf" "$0/jdk"
		for file in "$home"/lib/*; do [ -e "$0/jdk/lib/${file##*/}" ] || ln -s "$file" "$0/jdk/lib"; done
		chmod -R a+rX "$0"`
	if out, err := exec.Command("sh", "-ec", script, dir).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

// registry serves one package to npm and to pip, and one branch to git.
func registry(w http.ResponseWriter, r *http.Request) {
	reply := map[string][2]string{
		"/left-pad":           {"application/json", `{"name":"left-pad","dist-tags":{"latest":"1.2.3"},"versions":{"1.2.3":{"name":"left-pad","version":"1.2.3"}}}`},
		"/simple/left-pad/":   {"text/html", `<a href="left_pad-1.2.3-py3-none-any.whl">left_pad-1.2.3-py3-none-any.whl</a>`},
		"/repo.git/info/refs": {"text/plain", strings.Repeat("1", 40) + "\trefs/heads/1.2.3\n"},
	}[r.URL.Path]
	if reply[0] == "" {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", reply[0])
	fmt.Fprint(w, reply[1])
}

func TestUsualClientsNeedNoSettings(t *testing.T) {
	e := NewOrdinary(t)
	tools := filepath.Join(e.Root, "tools")
	buildFetchers(t, tools)
	l := e.Lab()
	l.HTTP("a.example.com", nil)
	l.HTTPS("a.example.com", nil)
	l.HTTPS("inspected.example.com", nil)
	l.HTTPS("registry.example.com", http.HandlerFunc(registry))
	id := e.Create("--allow", "*", "--share", tools, "-e", "TOOLS="+tools)

	// Nothing is inspected yet: the host's own roots count, and Java has nothing to say.
	if r := guestShell(e, id, fetchers["java"]+" https://a.example.com").WantStdout("hello from a.example.com\n"); r.Stderr != "" {
		t.Errorf("noise:\n%s", r)
	}
	e.Must("net", "deny", id, "inspected.example.com/admin", "PUT registry.example.com")
	const want = "hello from a.example.com\nhello from a.example.com\nhello from inspected.example.com\n"
	for name, command := range fetchers {
		guestShell(e, id, command+" http://a.example.com https://a.example.com https://inspected.example.com/"+name).WantStdout(want)
		awaitNetEvent(t, e, id, name+"'s request", func(event api.NetEvent) bool { return event.Path == "/"+name && event.Status == 200 })
	}
	// A process from before the change lacks the variable, and a JDK from a tarball needs it.
	guestShell(e, id, "env -u JAVA_TOOL_OPTIONS "+fetchers["java"]+" https://inspected.example.com").WantStatus(0)
	guestShell(e, id, "$TOOLS/jdk/bin/"+fetchers["java"]+" https://inspected.example.com").WantStdout("hello from inspected.example.com\n")
	guestShell(e, id, "env -u JAVA_TOOL_OPTIONS $TOOLS/jdk/bin/"+fetchers["java"]+" https://inspected.example.com").WantInStderr("PKIX")

	for _, command := range []string{
		"npm view --registry https://registry.example.com left-pad version",
		"python3 -m pip index versions --disable-pip-version-check -i https://registry.example.com/simple left-pad",
		"git ls-remote https://registry.example.com/repo.git",
	} {
		guestShell(e, id, command).WantInStdout("1.2.3")
	}

	_, key, _ := strings.Cut(e.ReadFile(filepath.Join(e.PaddockHome, "trust", "ca.v1.pem")), "BEGIN PRIVATE KEY-----\n")
	certificate := guestShell(e, id, "sed -n 3p /.paddock/certs/ca.pem").Stdout
	search := "sudo grep -rlF -e '%s' /.paddock /etc /usr/local/share/ca-certificates /home /root /tmp /var/tmp /proc/1/environ; true"
	guestShell(e, id, fmt.Sprintf(search, strings.TrimSpace(certificate))).WantInStdout("/etc/ssl/certs/ca-certificates.crt")
	guestShell(e, id, fmt.Sprintf(search, key[:strings.Index(key, "\n")])).WantStdout("")
}
