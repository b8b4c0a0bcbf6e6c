//go:build linux

package e2e

import (
	"debug/buildinfo"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

const (
	packageVersion = "v1.2.0-rc1-3-gabc"
	packageName    = "paddock-1.2.0-rc1-3-gabc-linux-" + runtime.GOARCH
)

// TestInstall packs the programs under test. In full, `make dist` builds its own, and the slower kinds are tried too.
func TestInstall(t *testing.T) {
	release, full := openFolder(t), os.Getenv("PADDOCK_TEST_FULL") != ""
	dist := []string{"make", "dist", "VERSION=" + packageVersion, "PLATFORMS=linux/" + runtime.GOARCH, "LEVEL=1", "OUT=" + release}
	if !full {
		dist = append(dist, "FORMATS=tar deb", "PROGRAMS="+Binaries(t))
	}
	runIn(t, "../..", dist...)
	sums := runIn(t, release, "sha256sum", "--check", "SHA256SUMS")
	packageFile := func(t *testing.T, ending string) string {
		if !strings.Contains(sums, packageName+ending+": OK") {
			t.Fatalf("no checksum for the %s:\n%s", ending, sums)
		}
		return filepath.Join(release, packageName+ending)
	}

	t.Run("tarball", func(t *testing.T) {
		prefix := openFolder(t)
		runIn(t, prefix, "tar", "--strip-components=1", "-xpf", packageFile(t, ".tar.gz"))
		checkShare(t, prefix)
		runMainJob(t, prefix)
	})
	t.Run("deb", func(t *testing.T) { testDeb(t, packageFile(t, ".deb")) })
	if full {
		t.Run("rpm", func(t *testing.T) { testRPM(t, packageFile(t, ".rpm")) })
		t.Run("clone", testClone)
	}
}

func testDeb(t *testing.T, deb string) {
	if version := runIn(t, "/", "dpkg-deb", "--field", deb, "Version"); version != "1.2.0~rc1+3.gabc\n" {
		t.Errorf("the package's version is %q", version)
	}
	root, tools := openFolder(t), t.TempDir()
	runIn(t, root, "mkdir", "-p", "etc/apparmor.d", "var/lib/dpkg")
	// The parser is a stand-in, so that the host's version of AppArmor makes no difference.
	setParser := func(script string) {
		if err := os.WriteFile(filepath.Join(tools, "apparmor_parser"), []byte(script+"\n"), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	dpkg := func(args ...string) {
		runIn(t, "/", append([]string{"env", "PATH=" + tools + ":" + systemPath, "dpkg", "--root", root, "--log", "/dev/null", "--path-include", "*",
			"--force-not-root", "--force-script-chrootless", "--force-unsafe-io"}, args...)...)
	}
	profile := filepath.Join(root, "etc/apparmor.d/paddockd")

	setParser("exit 1")
	dpkg("--install", deb)
	if _, err := os.Lstat(profile); err == nil {
		t.Error("a profile that the parser refuses was put in force")
	}
	runMainJob(t, filepath.Join(root, "usr"))

	setParser(`[ "$1" = --skip-kernel-load ] || touch ` + root + "/loaded")
	dpkg("--install", deb)
	runIn(t, root, "grep", "-F", `"/usr/libexec/paddock/paddockd"`, profile)
	runIn(t, root, "grep", "-Fx", `ExecStart="/usr/bin/paddock" serve`, "usr/lib/systemd/system/paddock.service")

	dpkg("--purge", "paddock")
	runIn(t, root, "rm", "-r", "var")
	wantNoFiles(t, root)
}

func testRPM(t *testing.T, rpm string) {
	// The scripts would need a shell in the root. They are those of the .deb.
	root, database := openFolder(t), t.TempDir()
	runIn(t, "/", "rpm", "--dbpath", database, "--install", "--nodeps", "--noscripts", "--relocate", "/usr="+root, "--badreloc", rpm)
	runMainJob(t, root)
	runIn(t, "/", "rpm", "--dbpath", database, "--erase", "--noscripts", "paddock")
	wantNoFiles(t, root)
}

// testClone installs what is committed, and removes the clone before anything runs.
func testClone(t *testing.T) {
	clone, prefix := t.TempDir(), openFolder(t)
	runIn(t, "../..", "sh", "-c", `git clone --quiet "file://$PWD" "$0"`, clone)
	runIn(t, clone, "make", "install", "PREFIX="+prefix)
	runIn(t, "/", "rm", "-rf", clone)
	checkShare(t, prefix)
	runMainJob(t, prefix)
	runIn(t, "../..", "make", "uninstall", "PREFIX="+prefix)
	wantNoFiles(t, prefix)
}

// runMainJob uses no program but those under prefix.
func runMainJob(t *testing.T, prefix string) {
	EachUser(t, func(t *testing.T, e *Env) {
		e.bin = filepath.Join(prefix, "bin")
		e.Environ = append(e.Environ, "PATH="+e.bin+":"+systemPath)
		e.WriteFile("notes.txt", "before\n")
		e.Shell("git init -q && git add . && git commit -qm first")

		e.Must("run", "--", "sh", "-c", "echo after >notes.txt")
		e.Run("diff").WantStatus(0).WantInStdout("-before\n+after\n")
		if text := e.ReadFile("notes.txt"); text != "before\n" {
			t.Errorf("before apply, the file has %q", text)
		}
		e.Must("apply", "--yes")
		if text := e.ReadFile("notes.txt"); text != "after\n" {
			t.Errorf("after apply, the file has %q", text)
		}

		var daemon struct{ PID int }
		e.Run("daemon", "status", "--json").WantStatus(0).JSON(&daemon)
		if argv := e.Processes()[daemon.PID]; !strings.Contains(argv, filepath.Base(prefix)+"/libexec/paddock/paddockd ") {
			t.Errorf("the daemon is not the installed one: %q", argv)
		}
	})
}

func checkShare(t *testing.T, prefix string) {
	read := func(name string) string { return runIn(t, prefix, "cat", "share/"+name) }
	for shell, file := range map[string]string{
		"bash": "bash-completion/completions/paddock", "zsh": "zsh/site-functions/_paddock", "fish": "fish/vendor_completions.d/paddock.fish",
	} {
		if read(file) != runIn(t, prefix, "bin/paddock", "completion", shell) {
			t.Errorf("%s is not what the program prints", file)
		}
	}
	for file, parts := range map[string][]string{
		"man/man1/paddock-run.1":       {`\fB\-\-allow\fP \fIRULE\fP`, "*.suffix", ".SH EXAMPLES"},
		"man/man1/paddock-net-allow.1": {"paddock net allow ID RULE"},
		"doc/paddock/LICENSE":          {"Apache License"},
		"doc/paddock/NOTICES":          {"==== Go go1."},
	} {
		for _, part := range parts {
			if !strings.Contains(read(file), part) {
				t.Errorf("%s lacks %q", file, part)
			}
		}
	}

	// The linker's own record of what is in each program.
	notices := read("doc/paddock/NOTICES")
	helpers, _ := filepath.Glob(filepath.Join(prefix, "libexec/paddock/*"))
	for _, program := range append(helpers, filepath.Join(prefix, "bin/paddock")) {
		info, err := buildinfo.ReadFile(program)
		if err != nil {
			t.Fatal(err)
		}
		for _, module := range info.Deps {
			if !strings.Contains(notices, "==== "+module.Path+" "+module.Version+" ====") {
				t.Errorf("%s holds %s, and NOTICES does not name it", filepath.Base(program), module.Path)
			}
		}
	}
}

// A package that the page gains would otherwise ship without its licence.
func TestInstallNamesEveryPackageOfTheConsole(t *testing.T) {
	licences, err := os.ReadFile("../console/assets/licenses.txt")
	if err != nil {
		t.Skip("the console is not built")
	}
	const bundled = `.packages | to_entries[] | select(.key != "" and (.value.dev or .value.optional | not)) | "\(.key | sub(".*node_modules/"; "")) \(.value.version)"`
	packages := slices.Collect(strings.Lines(runIn(t, "../console/web", "jq", "-r", bundled, "package-lock.json")))
	if len(packages) < 2 {
		t.Fatalf("the lock file has only %q", packages)
	}
	for _, name := range packages {
		if !strings.HasPrefix(name, "esbuild ") && !strings.Contains(string(licences), "==== "+strings.TrimSpace(name)+" ====") {
			t.Errorf("scripts/build-console.sh leaves out the licence of %s", name)
		}
	}
}

// openFolder is t.TempDir for every user.
func openFolder(t *testing.T) string {
	dir, err := publicTempDir("paddock-install-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

// runIn runs a program with the test's own environment, which has Go and its caches.
func runIn(t *testing.T, dir string, argv ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%q: %v\n%.4000s\n%.4000s", argv, err, out, stderr.String())
	}
	return string(out)
}

func wantNoFiles(t *testing.T, root string) {
	t.Helper()
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			t.Errorf("left behind: %s", path)
		}
		return err
	})
	if err != nil && !os.IsNotExist(err) {
		t.Error(err)
	}
}
