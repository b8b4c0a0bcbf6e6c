//go:build linux

package e2e

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// prependPath puts folders of the home first on the user's PATH.
func prependPath(e *Env, dirs ...string) {
	for i, pair := range e.Environ {
		if old, ok := strings.CutPrefix(pair, "PATH="); ok {
			e.Environ[i] = "PATH=" + strings.Join(dirs, ":") + ":" + old
		}
	}
}

func TestHostImageRunsSystemPrograms(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		id := e.Create()
		for script, want := range map[string]string{
			`echo 'int main(){return 7;}' | gcc -xc -o /tmp/a - && /tmp/a; echo $?`:                       "7\n",
			`python3 -c 'import ssl; print(ssl.create_default_context().cert_store_stats()["x509"] > 0)'`: "True\n",
			`echo a b | awk '{print $2}'`: "b\n",
			`id -un; echo $HOME; touch ~/x /var/tmp/x /workspace/x; getent hosts $(hostname) | wc -l`: "user\n/home/user\n1\n",
			`sudo id -u; sudo -i id -u`: "0\n0\n",
			`for other in "$(sudo printenv PATH)" "$(bash -lc 'echo $PATH')"; do test "$other" = "$PATH" && echo same; done`: "same\nsame\n",
		} {
			result := e.Run("exec", id, "--", "sh", "-c", script).WantStatus(0).WantStdout(want)
			if result.Stderr != "" {
				t.Errorf("complaints:\n%s", result)
			}
		}
	})
}

func TestHostImageKeepsWritesPrivate(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		tool := filepath.Join(e.Home, ".local/bin/tool")
		e.WriteFile(tool, "#!/bin/sh\necho old\n")
		e.Shell("chmod +x " + tool)
		prependPath(e, filepath.Dir(tool))
		writer, other := e.Create(), e.Create()
		added := "/usr/local/bin/paddock-test-" + writer
		e.Run("exec", writer, "--", "touch", added).WantStatus(1)
		e.Run("exec", writer, "--", "sh", "-ec", "sudo touch "+added+"; echo echo new >>"+tool+"; tool; test -e "+added).
			WantStatus(0).WantStdout("old\nnew\n")
		e.Run("exec", other, "--", "sh", "-c", "tool; test -e "+added).WantStatus(1).WantStdout("old\n")
		if e.Exists(added) || strings.Contains(e.ReadFile(tool), "new") {
			t.Error("a write reached the host")
		}
	})
}

func TestHostImageHasToolsAndNoSecrets(t *testing.T) {
	const canary = "canary-5f1c9e"
	EachUser(t, func(t *testing.T, e *Env) {
		e.Environ = append(e.Environ, "API_TOKEN="+canary)
		for secret := range strings.FieldsSeq(`notes .ssh/id_ed25519 .aws/credentials .npmrc .netrc .cargo/credentials.toml
			.pyenv/versions/3/pip.conf .local/bin/.env .local/share/app/token src/app/.env src/app/bin/settings ../state/secret`) {
			e.WriteFile(filepath.Join(e.Home, secret), canary)
		}
		e.Shell(`cd; mkdir -p .cargo/bin .rustup/toolchains .pyenv/shims .local/share/claude/versions
			script() { printf '#!/bin/sh\n%s\n' "$2" >$1; chmod 700 $1; }
			script .cargo/bin/cargo 'cat $RUSTUP_HOME/toolchains/name'; echo rust >.rustup/toolchains/name
			script .pyenv/shims/python 'cat $PYENV_ROOT/versions/3/name'; echo python >.pyenv/versions/3/name
			script .local/share/claude/versions/2 'echo claude'; ln -s ../share/claude/versions/2 .local/bin/claude
			ln -s ~ .local/bin/home; ln -s ~/.ssh/id_ed25519 .local/bin/key`)
		prependPath(e, e.Home+"/.cargo/bin", e.Home+"/.pyenv/shims", e.Home+"/.local/bin", e.Home+"/src/app/bin", e.Home, ".", "/tmp")
		socket, err := net.Listen("unix", filepath.Join(e.Home, ".cargo/bin/s"))
		if err != nil {
			t.Fatal(err)
		}
		defer socket.Close()

		id := e.Create()
		e.Run("exec", id, "--", "sh", "-ec", "cargo; python; claude; sudo cargo").WantStatus(0).WantStdout("rust\npython\nclaude\nrust\n")
		const places = " /etc /home /root /tmp /run /var /opt /mnt /workspace "
		search := func(id string) Result {
			return e.Run("exec", "--user", "root", id, "--", "sh", "-c",
				"grep -rls canary-5f1c9[e]"+places+"; grep -ls canary-5f1c9[e] /proc/[0-9]*/environ | head -1 | cut -d/ -f4; find"+places+"-type s")
		}
		search(id).WantStdout("")
		search(e.Create("--share", e.Home+"/notes", "-e", "API_TOKEN="+canary)).WantInStdout(e.Home+"/notes\n", "environ\n")

		accounts := e.Must("exec", "--user", "root", id, "--", "cut", "-d:", "-f1,2", "/etc/shadow")
		if accounts != "root:*\nuser:*\nnobody:*\n" {
			t.Errorf("the shadow file holds %q", accounts)
		}
		e.Run("exec", id, "--", "sh", "-c", "ls -d /etc/machine-id /etc/ssh /etc/ssl/private /etc/gitconfig "+e.PaddockHome).WantStdout("")
	})
}

func TestGoFindsModulesInTheHostsCache(t *testing.T) {
	if _, err := os.Stat("/usr/local/go/bin/go"); err != nil {
		t.Fatalf("the test needs Go where its installer puts it: %v", err)
	}
	EachUser(t, func(t *testing.T, e *Env) {
		for _, name := range []string{"open", "private"} {
			module := "example.com/" + name
			e.WriteFile(filepath.Join(e.Home, "proxy", module, "@v/v1.0.0.mod"), "module "+module+"\n")
			e.WriteFile(filepath.Join(e.Home, "proxy", module, "@v/v1.0.0.info"), `{"Version":"v1.0.0"}`)
			e.WriteFile(filepath.Join(e.Home, "src", module+"@v1.0.0", "a.go"), "package "+name+"\n")
		}
		e.WriteFile("go.mod", "module app\n\ngo 1.18\n")
		e.WriteFile("main.go", "package main\n\nimport _ \"example.com/open\"\n\nfunc main() { println(\"built\") }\n")
		e.Shell(`for name in open private; do
				(cd ~/src && python3 -c "import sys, zipfile; zipfile.ZipFile(sys.argv[1], 'w').write(sys.argv[2])" \
					~/proxy/example.com/$name/@v/v1.0.0.zip example.com/$name@v1.0.0/a.go)
				GOPROXY=file://$HOME/proxy GOSUMDB=off go get example.com/$name@v1.0.0
			done
			go env -w GOPRIVATE=example.com/private`)
		e.Run("run", "--rm", "--", "sh", "-ec", "go list -deps . | grep example; ls $(go env GOMODCACHE)/example.com").
			WantStatus(0).WantStdout("example.com/open\nopen@v1.0.0\n")
	})
}
