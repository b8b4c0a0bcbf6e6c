package keeper

import "golang.org/x/sys/unix"

const architecture = unix.AUDIT_ARCH_AARCH64

var oldForbidden []uint32

func refuseOldModes(uint32) []refusal { return nil }
