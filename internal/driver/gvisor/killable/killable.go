//go:build linux

// Package killable lets a process be killed in the middle of a huge system call.
//
// gVisor finishes a call before it looks at signals. One read into a fresh
// buffer of a gigabyte would so take all that memory after the watchdog's kill,
// and the whole sandbox would pay for it.
package killable

import (
	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
)

// piece is the most that one call touches unchecked. No pipe or socket holds as
// much, so only files and devices ever go on to a second piece.
const piece = 16 << 20

// The arguments of read, write, pread64 and pwrite64.
const bufferArg, countArg, offsetArg = 1, 2, 3

// Install changes the kernel's system calls. Call it before the kernel starts.
func Install() {
	for _, table := range kernel.SyscallTables() {
		for number, call := range table.Table {
			switch call.Name {
			case "read", "write", "pread64", "pwrite64":
				call.Fn = inPieces(call.Fn)
			case "mmap":
				call.Fn = populateLazily(call.Fn)
			default:
				continue
			}
			table.Table[number] = call
		}
		table.Init()
	}
}

func inPieces(transfer kernel.SyscallFn) kernel.SyscallFn {
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		if int(args[countArg].Value) <= piece { // A negative count is the call's own to refuse.
			return transfer(t, number, args)
		}
		total := min(args[countArg].Value, uintptr(linux.MAX_RW_COUNT))
		var done uintptr
		for done < total && (done == 0 || !t.FatalSignalPending()) {
			args[countArg].Value = min(piece, total-done)
			n, control, err := transfer(t, number, args)
			if err != nil && done == 0 {
				return n, control, err
			}
			if err != nil {
				break // As on Linux, the next call reports it.
			}
			if done += n; n < piece {
				break
			}
			args[bufferArg].Value += n
			args[offsetArg].Value += n
		}
		return done, nil, nil
	}
}

// populateLazily leaves the pages of a large mapping to be taken on first use.
func populateLazily(mmap kernel.SyscallFn) kernel.SyscallFn {
	const lengthArg, flagsArg = 1, 3
	return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
		if args[lengthArg].Value > piece {
			args[flagsArg].Value &^= linux.MAP_POPULATE
		}
		return mmap(t, number, args)
	}
}
