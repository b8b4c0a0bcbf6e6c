//go:build linux

package launch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
)

// hostRestriction is a setting with which a host keeps sandboxes from starting.
type hostRestriction struct {
	sysctl, blocking string
	hindersRoot      bool
	fix              string
}

var hostRestrictions = []hostRestriction{
	{
		sysctl: "user/max_user_namespaces", blocking: "0", hindersRoot: true,
		fix: "User namespaces are switched off on this host. Have root run: sysctl -w user.max_user_namespaces=15000",
	},
	{
		sysctl: "kernel/unprivileged_userns_clone", blocking: "0",
		fix: "User namespaces are for root only on this host. Have root run: sysctl -w kernel.unprivileged_userns_clone=1",
	},
	{
		sysctl: "kernel/apparmor_restrict_unprivileged_userns", blocking: "1",
		fix: "AppArmor restricts user namespaces on this host, as on Ubuntu 24.04. Allow them for Paddock's daemon alone:\n" +
			"  echo 'abi <abi/4.0>, profile paddockd \"DAEMON\" flags=(unconfined) { userns, }' | sudo tee /etc/apparmor.d/paddockd\n" +
			"  sudo apparmor_parser -r /etc/apparmor.d/paddockd && paddock daemon stop",
	},
	{
		sysctl: "kernel/yama/ptrace_scope", blocking: "3", hindersRoot: true,
		fix: "gVisor needs ptrace for its own processes. Set kernel.yama.ptrace_scope to 2 or less, and reboot.",
	},
}

// restrictionFix returns the fix for the first restriction that is in force under procSys.
func restrictionFix(procSys string, isRoot bool) string {
	for _, r := range hostRestrictions {
		value, err := os.ReadFile(filepath.Join(procSys, r.sysctl))
		if err == nil && strings.TrimSpace(string(value)) == r.blocking && (r.hindersRoot || !isRoot) {
			daemon, _ := os.Executable()
			return strings.ReplaceAll(r.fix, "DAEMON", daemon)
		}
	}
	return ""
}

// WithHostHint adds the next step to a failure to start.
func WithHostHint(err error) error {
	failure := api.Errorf(api.Unsupported, "%w", err)
	text := err.Error()
	denied := strings.Contains(text, unix.EPERM.Error()) || strings.Contains(text, unix.EACCES.Error()) ||
		errors.Is(err, unix.ENOSPC)
	switch fix := restrictionFix("/proc/sys", os.Geteuid() == 0); {
	case denied && fix != "":
		return failure.WithHint("%s", fix)
	case denied:
		return failure.WithHint("Paddock needs to make user, mount, PID and network namespaces, and its programs must be\n" +
			"executable by all. Inside a container, allow those: its seccomp profile usually forbids them.")
	case strings.Contains(text, unix.ENOSYS.Error()):
		return failure.WithHint("Paddock needs Linux 5.12 or later.")
	}
	return failure.WithHint("Run `paddock doctor` to see what works on this host.")
}

func explainSpawn(program string, err error) error {
	if errors.Is(err, unix.ENOSPC) {
		return WithHostHint(fmt.Errorf("the sandbox did not start: this host allows no more namespaces (%w)", err))
	}
	return WithHostHint(fmt.Errorf("the sandbox did not start: running %s in new namespaces: %w", filepath.Base(program), err))
}
