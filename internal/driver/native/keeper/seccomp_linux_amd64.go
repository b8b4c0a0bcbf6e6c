package keeper

import "golang.org/x/sys/unix"

const architecture = unix.AUDIT_ARCH_X86_64

var oldForbidden = []uint32{unix.SYS_IOPL, unix.SYS_IOPERM, unix.SYS_MODIFY_LDT, unix.SYS_USELIB, unix.SYS_USTAT, unix.SYS_SYSFS}

func refuseOldModes(bits uint32) []refusal {
	return []refusal{
		refuse(unix.SYS_OPEN, unix.EPERM, hasAny(1, creates), hasAny(2, bits)),
		refuse(unix.SYS_CREAT, unix.EPERM, hasAny(1, bits)),
		refuse(unix.SYS_CHMOD, unix.EPERM, hasAny(1, bits)),
		refuse(unix.SYS_MKNOD, unix.EPERM, hasAny(1, bits)),
	}
}
