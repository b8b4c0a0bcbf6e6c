//go:build linux

package recipe

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

// firstSet is enough to run dpkg and apt, which then install the rest.
var firstSet = []string{"?essential", "apt", "mawk", "?exact-name(usr-is-merged)"}

// aptConfig keeps all of apt's state in one folder, and the host's hooks from running.
const aptConfig = `#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Update::Post-Invoke-Stats;
#clear APT::Install::Pre-Invoke;
#clear APT::Install::Post-Invoke-Success;
#clear Acquire::IndexTargets::deb::DEP-11;
#clear Acquire::IndexTargets::deb::CNF;
#clear APT::Architectures;
Dir::State "%[1]s/";
Dir::State::Lists "%[1]s/lists/";
Dir::State::status "%[1]s/status";
Dir::Cache "%[1]s/";
Dir::Cache::archives "%[1]s/archives/";
Dir::Cache::pkgcache "pkgcache.bin";
Dir::Log "%[1]s/";
Dir::Etc::Preferences "%[1]s/preferences";
Acquire::Languages "none";
APT::Install-Recommends "false";
APT::Sandbox::User "root";
Debug::NoLocking "true";
`

// HostRelease returns the code name of this machine's Debian, or "" if it runs another system.
func HostRelease() string {
	text, _ := os.ReadFile("/etc/os-release")
	return debianRelease(text)
}

func debianRelease(text []byte) string {
	name := regexp.MustCompile(`(?m)^VERSION_CODENAME="?(\w+)`).FindSubmatch(text)
	if name == nil || !regexp.MustCompile(`(?m)^ID="?debian"?$`).Match(text) {
		return ""
	}
	return string(name[1])
}

// Debs are the packages of a Debian root.
type Debs struct {
	dir         string
	first, rest []string
	sources     string
}

// Download fetches a recipe's packages into an empty folder, from this machine's
// sources and with its apt, which checks their signatures. It needs no root.
func Download(ctx context.Context, dir string, r *Recipe) (*Debs, error) {
	d, err := newDebs(dir, r, nil)
	if err != nil {
		return nil, err
	}
	// A source that fails matters only if a package is then missing.
	_, updateErr := d.apt(ctx, "update")
	if d.first, err = d.fetch(ctx, firstSet); err == nil {
		d.rest, err = d.fetch(ctx, slices.Concat(firstSet, r.Packages))
	}
	if err != nil {
		return nil, fetchFailure(errors.Join(err, updateErr))
	}
	d.rest = slices.DeleteFunc(d.rest, func(deb string) bool { return slices.Contains(d.first, deb) })
	targets, err := d.apt(ctx, "indextargets", "--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)", "Origin: Debian", "Identifier: Packages")
	d.sources = sourceLines(targets)
	return d, err
}

func fetchFailure(err error) error {
	return api.Errorf(api.Unavailable, "fetching Debian's packages: %w", err).
		WithHint("Check that `apt-get update` works on this machine, and try again.")
}

// newDebs gives apt its folder. Installed, in the form of dpkg's status file, lists what it need not fetch.
func newDebs(dir string, r *Recipe, installed []byte) (*Debs, error) {
	release := HostRelease()
	if release == "" {
		return nil, api.Errorf(api.Unsupported, "this machine has no Debian package sources to make %s from", r.Name).
			WithHint("Set base-from in daemon.toml to a Debian image, or give the name to an image of your own with `paddock image tag`.")
	}
	// Debian's own packages come before those that other sources have by the same names.
	preferences := fmt.Sprintf("Package: *\nPin: release o=Debian,n=%s*\nPin-Priority: 990\n", release)
	return &Debs{dir: dir}, errors.Join(
		os.MkdirAll(filepath.Join(dir, "lists", "partial"), 0o700), os.MkdirAll(filepath.Join(dir, "archives", "partial"), 0o700),
		os.WriteFile(filepath.Join(dir, "status"), installed, 0o600), os.WriteFile(filepath.Join(dir, "preferences"), []byte(preferences), 0o600),
		os.WriteFile(filepath.Join(dir, "apt.conf"), fmt.Appendf(nil, aptConfig, dir), 0o600),
	)
}

func (d *Debs) fetch(ctx context.Context, packages []string) (debs []string, err error) {
	if _, err := d.apt(ctx, append([]string{"install", "--download-only", "--yes"}, packages...)...); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(filepath.Join(d.dir, "archives"))
	for _, entry := range entries {
		if path.Ext(entry.Name()) == ".deb" {
			debs = append(debs, filepath.Join(d.dir, "archives", entry.Name()))
		}
	}
	if err == nil && len(debs) == 0 {
		err = errors.New("apt fetched none; a source that begins with file: must begin with copy: instead")
	}
	return debs, err
}

// sourceLines gives the image the same mirrors, without their passwords.
func sourceLines(targets string) string {
	var lines []string
	for line := range strings.Lines(targets) {
		address, rest, _ := strings.Cut(line, " ")
		if mirror, err := url.Parse(address); err == nil && strings.HasPrefix(mirror.Scheme, "http") {
			mirror.User = nil
			lines = append(lines, "deb "+mirror.String()+" "+rest)
		}
	}
	slices.Sort(lines)
	return strings.Join(slices.Compact(lines), "")
}

func command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/usr/bin/"+program, args...)
	cmd.Env, cmd.WaitDelay = append(os.Environ(), "LC_ALL=C"), time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

func (d *Debs) apt(ctx context.Context, args ...string) (string, error) {
	cmd := command(ctx, "apt-get", append([]string{"--quiet", "--config-file", filepath.Join(d.dir, "apt.conf")}, args...)...)
	var stderr bytes.Buffer
	cmd.Stderr, cmd.Dir = &stderr, d.dir
	runtime.LockOSThread() // the signal at a parent's death comes when its thread ends
	defer runtime.UnlockOSThread()
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("apt-get %s: %w: %.2000s", args[0], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(out), nil
}

// WriteRoot writes a layer with the first set's files, and all the packages under /debs.
func (d *Debs) WriteRoot(ctx context.Context, out io.Writer) error {
	w := &rootWriter{out: tar.NewWriter(out), linked: map[string]bool{}}
	for _, deb := range d.first {
		if err := w.extract(ctx, deb); err != nil {
			return fmt.Errorf("unpacking %s: %w", filepath.Base(deb), err)
		}
	}
	for folder, debs := range map[string][]string{"debs/first": d.first, "debs/rest": d.rest} {
		for _, deb := range debs {
			if err := w.addHostFile(path.Join(folder, filepath.Base(deb)), deb); err != nil {
				return err
			}
		}
	}
	return errors.Join(w.add("etc/apt/sources.list", int64(len(d.sources)), strings.NewReader(d.sources)), w.out.Close())
}

type rootWriter struct {
	out    *tar.Writer
	linked map[string]bool
}

// mergedDirs are links into /usr, whatever a package says.
var mergedDirs = []string{"bin", "sbin", "lib", "lib64"}

func (w *rootWriter) extract(ctx context.Context, deb string) (err error) {
	cmd := command(ctx, "dpkg-deb", "--fsys-tarfile", deb)
	files, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return err
	}
	if err = w.copyEntries(tar.NewReader(files)); err == nil {
		_, err = io.Copy(io.Discard, files)
	}
	files.Close()
	return errors.Join(err, cmd.Wait())
}

func (w *rootWriter) copyEntries(in *tar.Reader) error {
	for {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if name := path.Clean(header.Name); slices.Contains(mergedDirs, name) {
			if w.linked[name] {
				continue
			}
			header, w.linked[name] = &tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: "usr/" + name}, true
		}
		if err := w.out.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.CopyN(w.out, in, header.Size); err != nil {
			return err
		}
	}
}

func (w *rootWriter) addHostFile(name, source string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return w.add(name, info.Size(), file)
}

func (w *rootWriter) add(name string, size int64, content io.Reader) error {
	if err := w.out.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: size}); err != nil {
		return err
	}
	_, err := io.Copy(w.out, content)
	return err
}
