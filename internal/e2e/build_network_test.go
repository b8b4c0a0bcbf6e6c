//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-sandbox/paddock/internal/image/imagetest"
)

func TestABuildObeysThePolicyAndKeepsNoKey(t *testing.T) {
	e := newBuildEnv(t)
	origin := e.Lab().HTTP("files.example.com", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "fetched") }))
	const lenient = "FROM box\nRUN wget -qO /got files.example.com || echo nothing > /got\n"
	e.build(lenient).WantStatus(0).WantInStderr("--allow files.example.com")
	e.build(strings.Replace(lenient, "RUN", "RUN --network=none", 1), "--allow", "files.example.com").WantStatus(0)
	e.build(lenient, "--allow", "*", "--deny", "files.example.com").WantStatus(0)
	if origin.Connections() != 0 {
		t.Fatal("a closed build reached the host")
	}
	// What a step made while it was refused does not stand in for what it makes once allowed.
	e.build(lenient, "--allow", "files.example.com").WantStatus(0)
	e.inImage("app", "cat /got").WantStdout("fetched\n")

	setSecret(e, firstValue, "KEY", "--host", "api.example.com").WantStatus(0)
	e.build(`FROM box
RUN --mount=type=secret,id=KEY --mount=type=secret,id=KEY,env=OTHER echo $(cat /run/secrets/KEY) $OTHER $KEY > /seen
RUN test ! -e /run/secrets && cd /etc/ssl/certs && cp ca-certificates.crt /copy.txt && echo '# mine' >> ca-certificates.crt && \
    ln -s /usr/local/share/ca-certificates/paddock-0.crt paddock-0.pem && ln -s paddock-0.pem 12345678.0 && cp /.paddock/certs/ca.pem /ca.txt
`, "--secret", "KEY").WantStatus(0)
	files, _ := e.exported("app")
	if strings.Count(files["seen"], "paddock-secret-KEY") != 3 {
		t.Fatalf("the step saw %q", files["seen"])
	}
	ca, bundle := strings.TrimPrefix(files["ca.txt"], "0 644 0:0 "), files["etc/ssl/certs/ca-certificates.crt"]
	if !strings.Contains(files["copy.txt"], ca) || strings.Contains(bundle, ca) || !strings.HasSuffix(bundle, "# mine\n") {
		t.Fatal("the step should trust the gateway, and the image should not")
	}
	for name, content := range files {
		if strings.Contains(name, "paddock") || strings.HasSuffix(name, ".0") || strings.Contains(content, firstValue) {
			t.Errorf("the image has %s", name)
		}
	}
}

func TestABuildPullsWithTheUsersLogin(t *testing.T) {
	e := newBuildEnv(t)
	e.Lab().Registry(registryHost).Put("private/data:1", imagetest.Image(t, v1.Config{}, imageLayer{imagetest.File("data", "pulled\n")}))
	dockerfile := "FROM box\nCOPY --from=" + registryHost + "/private/data:1 /data /\n"
	e.build(dockerfile).WantStatus(1)
	e.logIn()
	e.build(dockerfile).WantStatus(0)
	e.inImage("app", "cat /data").WantStdout("pulled\n")
}

func TestADevcontainerIsUsedAsItIs(t *testing.T) {
	e := newBuildEnv(t)
	e.Environ = append(e.Environ, "PRIVATE=leaked", "SHARED=a$b}")
	e.WriteFile(".devcontainer/Dockerfile", "FROM box\nARG COLOR\nCOPY note /\nRUN echo $COLOR >> /note\n")
	e.WriteFile("note", "from the project\n")
	e.WriteFile(".devcontainer/devcontainer.json", `{ // as editors write it
		"build": {"dockerfile": "Dockerfile", "context": "..", "args": {"COLOR": "blue"}},
		"containerEnv": {"A": "${localEnv:PRIVATE:none}", "B": "${localEnv:SHARED}"},
		"remoteEnv": {"PATH": "${containerEnv:PATH}:/extra"},
		"postCreateCommand": {"a": "echo line > made", "b": ["touch", "two words"]},
		"privileged": true, "initializeCommand": "touch on-host",
	}`)
	e.Run("image", "build", "-t", "dev", "--local-env", "SHARED").WantStatus(0).
		WantInStderr("privileged is left out", "initializeCommand is left out", "--local-env PRIVATE")
	e.Run("run", "--rm", "--image", "dev", "--", "sh", "-ec", `cat /note made "two words"; echo $A $B $PATH`).
		WantStatus(0).WantStdout("from the project\nblue\nline\nnone a$b} /usr/bin:/extra\n")

	e.WriteFile(".devcontainer/devcontainer.json", `{"image": "box", "postCreateCommand": "echo oh no; false"}`)
	e.Must("image", "build", "-t", "dev")
	e.Run("create", "--image", "dev", "--workspace", ".").WantInStderr("oh no", "post-create command failed")
	e.WriteFile(".devcontainer/devcontainer.json", `{"build": {"dockerfile": "Dockerfile", "context": "../.."}}`)
	e.Run("image", "build", "-t", "dev").WantStatus(1).WantInStderr("leads out")
	if e.Exists("on-host") || len(e.Sandboxes()) != 0 {
		t.Fatal("something is left")
	}
}

// checkAptList installs a package from the lab's mirror on a Debian image, which is too slow to make twice.
func checkAptList(e *Env, debian string) {
	e.t.Helper()
	e.Shell(`mkdir -p ../mirror/p/DEBIAN ../mirror/p/opt; cd ../mirror; echo installed > p/opt/greeting; chmod -R 755 p
		printf 'Package: greeting\nVersion: 1\nArchitecture: all\nMaintainer: m\nDescription: d\n' > p/DEBIAN/control
		dpkg-deb --root-owner-group -b p p.deb
		{ cat p/DEBIAN/control; printf 'Filename: ./p.deb\nSize: %s\nSHA256: %.64s\n' $(stat -c %s p.deb) "$(sha256sum p.deb)"; } > Packages`)
	e.Lab().HTTP("apt.example.com", http.FileServer(http.Dir(e.Root+"/mirror")))
	e.build("FROM "+debian+"\nRUN rm -f /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] http://apt.example.com ./' > /etc/apt/sources.list\n",
		"--apt", "greeting", "--allow", "apt.example.com", ".").WantStatus(0)
	e.inImage("app", "cat /opt/greeting; whoami").WantStdout("installed\nuser\n")
	e.importBox()
	e.Run("image", "build", "-t", "app", "--from", "box", "--npm", "left-pad").WantStatus(1).WantInStderr("The image has no npm")
	e.Must("image", "rm", "app")
}
