//go:build linux

package guest

import (
	"cmp"
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"github.com/paddock-sandbox/paddock/api"
)

const maxDatabaseBytes = 4 << 20

// account is a user, as the guest's own files describe it at this moment.
type account struct {
	name, home, shell string
	uid, gid          uint32
	groups            []uint32
	// isSelf marks the agent's own account, which takes no change of credentials.
	isSelf bool
}

func (a *Agent) account(spec string) (account, error) {
	if !a.isInit && spec == "" {
		uid, gid := uint32(os.Getuid()), uint32(os.Getgid())
		return account{name: api.DefaultUser, home: "/", shell: "/bin/sh", uid: uid, gid: gid, isSelf: true}, nil
	}
	found, err := findAccount(cmp.Or(spec, a.config.User), readDatabase("/etc/passwd"), readDatabase("/etc/group"))
	if err != nil {
		return found, err
	}
	return a.hostKernel.admit(found)
}

// readDatabase treats a file that is missing, or is not a file, as empty.
func readDatabase(path string) string {
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer func() { _ = syscall.Close(fd) }()
	data, _ := io.ReadAll(io.LimitReader(descriptor(fd), maxDatabaseBytes))
	return string(data)
}

// descriptor reads without package os, whose poller costs several system calls a file.
type descriptor int

func (fd descriptor) Read(into []byte) (int, error) {
	n, err := syscall.Read(int(fd), into)
	if n <= 0 {
		return 0, cmp.Or(err, io.EOF)
	}
	return n, nil
}

// records splits a file like /etc/passwd, and keeps lines with enough fields.
func records(database string, fields int) (found [][]string) {
	for line := range strings.SplitSeq(database, "\n") {
		if record := strings.Split(line, ":"); len(record) >= fields {
			found = append(found, record)
		}
	}
	return found
}

func parseID(text string) (uint32, bool) {
	id, err := strconv.ParseUint(text, 10, 32)
	return uint32(id), err == nil && id != 1<<32-1
}

func findAccount(spec, passwd, group string) (account, error) {
	userName, groupName, _ := strings.Cut(spec, ":")
	found, ok := findUser(cmp.Or(userName, api.DefaultUser), passwd)
	if !ok {
		return found, api.Errorf(api.Invalid, "the sandbox's /etc/passwd has no user %q", userName)
	}
	groupKnown := groupName == ""
	if gid, ok := parseID(groupName); ok {
		found.gid, groupKnown = gid, true
	}
	for _, record := range records(group, 4) {
		gid, ok := parseID(record[2])
		if ok && !groupKnown && record[0] == groupName {
			found.gid, groupKnown = gid, true
		}
		// In an image's USER, a group that is named is the only one.
		if ok && groupName == "" && slices.Contains(strings.Split(record[3], ","), found.name) {
			found.groups = append(found.groups, gid)
		}
	}
	if !groupKnown {
		return found, api.Errorf(api.Invalid, "the sandbox's /etc/group has no group %q", groupName)
	}
	if !slices.Contains(found.groups, found.gid) {
		found.groups = append(found.groups, found.gid)
	}
	return found, nil
}

func findUser(name, passwd string) (account, bool) {
	wantedID, numeric := parseID(name)
	for _, record := range records(passwd, 7) {
		uid, uidOK := parseID(record[2])
		gid, gidOK := parseID(record[3])
		if uidOK && gidOK && (record[0] == name || numeric && uid == wantedID) {
			return account{name: record[0], uid: uid, gid: gid, home: cmp.Or(record[5], "/"), shell: cmp.Or(record[6], "/bin/sh")}, true
		}
	}
	// These two work with a broken passwd, so that it can be mended.
	switch name {
	case "root":
		return account{name: name, home: "/root", shell: "/bin/sh"}, true
	case api.DefaultUser:
		return account{name: name, uid: api.DefaultUID, gid: api.DefaultUID, home: api.DefaultHome, shell: "/bin/sh"}, true
	}
	// A bare number is in root's group, to which images that run as one give their files.
	return account{name: name, uid: wantedID, home: "/", shell: "/bin/sh"}, numeric
}

func (u account) credential() *syscall.Credential {
	if u.isSelf {
		return nil
	}
	return &syscall.Credential{Uid: u.uid, Gid: u.gid, Groups: u.groups}
}

// do runs work with the account's rights, so that the kernel checks each access
// and a link that the user planted leads nowhere that the user could not go.
// Work must not hand file operations to other goroutines.
func (u account) do(work func() error) error {
	if u.isSelf {
		return work()
	}
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked: the thread ends with the goroutine
		err := u.assumeOnThread()
		if err == nil {
			err = work()
		}
		result <- err
	}()
	return <-result
}

// assumeOnThread makes raw calls, since package syscall's apply to all threads.
// The real id stays root, so the user cannot signal or trace the thread.
func (u account) assumeOnThread() error {
	const keep = ^uintptr(0)
	_, _, errno := syscall.RawSyscall(syscall.SYS_SETGROUPS, uintptr(len(u.groups)), uintptr(unsafe.Pointer(&u.groups[0])), 0)
	if errno == 0 {
		_, _, errno = syscall.RawSyscall(syscall.SYS_SETRESGID, keep, uintptr(u.gid), keep)
	}
	if errno == 0 {
		_, _, errno = syscall.RawSyscall(syscall.SYS_SETRESUID, keep, uintptr(u.uid), keep)
	}
	if errno != 0 {
		return api.Errorf(api.Internal, "cannot act as %s: %w", u.name, errno)
	}
	return nil
}
