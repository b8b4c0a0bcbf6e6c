//go:build linux

package keeper

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// CRIU saves and restores a guest's processes, with their PID, mount and IPC
// namespaces. The user and network namespaces are the keeper's, as are the file
// systems that come from the host, which a new keeper builds anew.

// criuOptions apply both ways. The keeper holds the link's packets, so CRIU needs no firewall.
var criuOptions = []string{
	"--no-default-config", "--manage-cgroups=ignore", "--tcp-established", "--network-lock=skip", "--file-locks",
	"--file-validation=filesize", // the alternative parses the guest's programs
}

// criuEnv lets it find tar, with which it keeps /dev/shm.
var criuEnv = []string{"PATH=/usr/bin:/bin"}

var plainPath = regexp.MustCompile(`^/[^\[\]:\\]*$`)

// OuterMounts lists those of a guest's mount points, other than its root, that CRIU is to leave to the keeper.
func OuterMounts(mountinfo string) (points []string, err error) {
	const rootField, pointField = 3, 4
	for line := range strings.Lines(mountinfo) {
		fields := strings.Fields(line)
		if len(fields) <= pointField {
			return nil, errors.New("its mounts cannot be read")
		}
		switch point := fields[pointField]; {
		case !plainPath.MatchString(point): // a guest can rename the folders above one
			return nil, fmt.Errorf("CRIU cannot name the mount at %.200q", point)
		case point == "/", point == "/dev/shm", slices.Contains(points, point):
		case !strings.HasPrefix(point+"/", "/proc/"), slices.Contains(maskedInProc, point) && fields[rootField] != "/":
			points = append(points, point)
		}
	}
	return points, nil
}

// originOf is where the keeper has what an outer mount shows. It has no /proc for the guest, nor so its masks.
func originOf(point string) string {
	if slices.Contains(maskedInProc, point) {
		return os.DevNull
	}
	return point
}

// dump becomes CRIU. It runs as the host's root, since only that may read a seccomp filter,
// and in the keeper's PID and network namespaces, so that it can be aimed at nothing else.
func dump(criu, pid, folder string) error {
	if err := errors.Join(unix.Mount("", "/", "", unix.MS_SLAVE|unix.MS_REC, ""), mountProc("/proc")); err != nil {
		return fmt.Errorf("mounting /proc: %w", err)
	}
	mountinfo, err := os.ReadFile("/proc/" + pid + "/mountinfo")
	if err != nil {
		return err
	}
	points, err := OuterMounts(string(mountinfo))
	if err != nil {
		return err
	}
	args := slices.Concat([]string{
		criu, "dump", "--tree", pid, "--images-dir", folder, "--leave-running", "--action-script", os.Args[0], "--skip-in-flight", "--ghost-limit=1G",
	}, criuOptions)
	for _, point := range points {
		args = append(args, fmt.Sprintf("--external=mnt[%s]:%[1]s", point))
	}
	return unix.Exec(criu, args, criuEnv)
}

// The variables with which CRIU calls this program at each step of a dump.
const stepVariable, agentVariable = "CRTOOLS_SCRIPT_ACTION", "CRTOOLS_INIT_PID"

// stopAfterDump has each of the guest's processes stop as soon as CRIU lets go of
// it. CRIU's own way to do so would leave their TCP connections unusable.
func stopAfterDump() error {
	if os.Getenv(stepVariable) != "post-dump" {
		return nil
	}
	proc, err := os.OpenRoot("/proc")
	if err != nil {
		return err
	}
	guests, _ := proc.Readlink(os.Getenv(agentVariable) + "/ns/pid")
	if own, _ := proc.Readlink("self/ns/pid"); guests == "" || guests == own {
		return errors.New("CRIU has no guest")
	}
	pids, err := GuestProcesses(proc)
	for _, name := range pids {
		if namespace, _ := proc.Readlink(name + "/ns/pid"); namespace == guests {
			pid, _ := strconv.Atoi(name)
			err = errors.Join(err, unix.Kill(pid, unix.SIGSTOP))
		}
	}
	return err
}

var criuError = regexp.MustCompile(`Error \([^)]*\): (.*)`)

// CriuFailure picks the cause from CRIU's output, which quotes the guest.
func CriuFailure(log io.Reader) string {
	const maxLog = 1 << 20
	last := "it gave no reason"
	for lines := bufio.NewScanner(io.LimitReader(log, maxLog)); lines.Scan(); {
		// It goes on if it cannot raise its own limits.
		if found := criuError.FindStringSubmatch(lines.Text()); found != nil && !strings.HasPrefix(found[1], "rlimit: ") {
			last = found[1]
			break
		}
		last = lines.Text()
	}
	return fmt.Sprintf("%.300q", last)
}
