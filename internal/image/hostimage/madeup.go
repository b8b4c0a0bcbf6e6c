//go:build linux

package hostimage

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
)

type dirSpec struct{ perm, owner uint32 }

var madeUpDirs = map[string]dirSpec{
	"/dev": {perm: 0o755}, "/proc": {perm: 0o555}, "/sys": {perm: 0o555},
	"/etc": {perm: 0o755}, "/etc/profile.d": {perm: 0o755}, "/etc/sudoers.d": {perm: 0o750},
	"/home": {perm: 0o755}, "/mnt": {perm: 0o755}, "/opt": {perm: 0o755}, "/srv": {perm: 0o755},
	"/run": {perm: 0o755}, "/run/lock": {perm: 0o1777}, "/tmp": {perm: 0o1777},
	"/var": {perm: 0o755}, "/var/cache": {perm: 0o755}, "/var/lib": {perm: 0o755}, "/var/log": {perm: 0o755},
	"/var/tmp": {perm: 0o1777},
	// It is open to all because it holds the tools of a caller who is root.
	"/root":          {perm: 0o755},
	api.DefaultHome:  {perm: 0o755, owner: api.DefaultUID},
	api.WorkspaceDir: {perm: 0o755, owner: api.DefaultUID},
}

// guestOwnDirs hold nothing of the host, at any depth.
var guestOwnDirs = []string{"/dev", "/proc", "/sys", "/.paddock", api.WorkspaceDir}

var madeUpLinks = []link{{"/etc/mtab", "../proc/self/mounts"}, {"/var/run", "../run"}, {"/var/lock", "../run/lock"}}

var standardPath = []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}

const (
	nsswitch = "passwd: files\ngroup: files\nshadow: files\nhosts: files dns\nnetworks: files\nprotocols: files\nservices: files\n"

	// The sandbox is the boundary, so nothing inside asks for a password.
	pamPermit = "auth required pam_permit.so\naccount required pam_permit.so\nsession required pam_permit.so\n"

	profile = `# PATH is left as the sandbox set it.
for script in /etc/profile.d/*.sh; do
	if [ -r "$script" ]; then . "$script"; fi
done
unset script
`
	bashrc = `case $- in *i*) ;; *) return ;; esac
PS1='\u@\h:\w\$ '
`
)

// addMadeUp comes last, so that nothing from the host takes these places.
func (p *plan) addMadeUp() {
	for path, dir := range madeUpDirs {
		p.nodes[path] = node{Mode: unix.S_IFDIR | dir.perm, Owner: dir.owner}
	}
	p.addLinks(route{links: madeUpLinks})
	p.addAccounts()
	for path, content := range map[string]string{
		"/etc/hostname":      api.Hostname + "\n",
		"/etc/hosts":         "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n127.0.0.1 " + api.Hostname + "\n",
		"/etc/resolv.conf":   "nameserver " + driver.GatewayAddr.String() + "\n",
		"/etc/nsswitch.conf": nsswitch,
		"/etc/profile":       profile,
		"/etc/environment":   "",
		"/etc/login.defs":    "UID_MIN 1000\nGID_MIN 1000\nUMASK 022\n",
		"/etc/pam.d/other":   pamPermit,
		"/etc/pam.d/sudo":    pamPermit,
		"/etc/pam.d/sudo-i":  pamPermit,
	} {
		p.addFile(path, 0o644, 0, content)
	}
	for home, owner := range map[string]uint32{"/root": 0, api.DefaultHome: api.DefaultUID} {
		p.addFile(home+"/.bashrc", 0o644, owner, bashrc)
		p.addFile(home+"/.profile", 0o644, owner, `if [ -n "$BASH_VERSION" ]; then . "$HOME/.bashrc"; fi`+"\n")
	}
}

func (p *plan) addAccounts() {
	shell := "/bin/sh"
	if p.host.isFile(p.host.resolve("/bin/bash").real) {
		shell = "/bin/bash"
	}
	const name, id = api.DefaultUser, api.DefaultUID
	p.addFile("/etc/passwd", 0o644, 0, fmt.Sprintf(
		"root:x:0:0:root:/root:%[1]s\n%[2]s:x:%[3]d:%[3]d::%[4]s:%[1]s\nnobody:x:65534:65534:nobody:/nonexistent:/bin/false\n",
		shell, name, id, api.DefaultHome))
	p.addFile("/etc/group", 0o644, 0, fmt.Sprintf("root:x:0:\ntty:x:5:\n%s:x:%d:\nnogroup:x:65534:\n", name, id))
	p.addFile("/etc/shadow", 0o600, 0, fmt.Sprintf("root:*:::::::\n%s:*:::::::\nnobody:*:::::::\n", name))
	kept := append([]string{"PATH"}, slices.Sorted(maps.Keys(p.env))...)
	p.addFile("/etc/sudoers", 0o440, 0, fmt.Sprintf(
		"Defaults env_keep += \"%s\"\nroot ALL=(ALL:ALL) NOPASSWD: ALL\n%s ALL=(ALL:ALL) NOPASSWD: ALL\n#includedir /etc/sudoers.d\n",
		strings.Join(kept, " "), name))
}

// environment keeps the order of the caller's PATH, so that the same names mean the same tools.
func (p *plan) environment() []string {
	var path []string
	for _, dir := range slices.Concat([]string{api.DefaultHome + "/.local/bin"}, p.path, standardPath) {
		if !slices.Contains(path, dir) {
			path = append(path, dir)
		}
	}
	env := []string{"PATH=" + strings.Join(path, ":")}
	for _, name := range slices.Sorted(maps.Keys(p.env)) {
		env = append(env, name+"="+p.env[name])
	}
	return env
}
