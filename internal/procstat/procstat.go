// Package procstat reads Linux's /proc/PID/stat.
package procstat

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"time"
)

// clockTick is the unit of the times in /proc, on every architecture that Go has.
const clockTick = 10 * time.Millisecond

// Stat is the state of a process, or of one thread.
type Stat struct {
	PID, Parent, Session int
	Name                 string
	State                byte
	Threads              int
	// StartTick tells it from any other process with its id, until the next boot.
	StartTick uint64
	// ReapedTime is the CPU time of the children that it has waited for.
	OwnTime, ReapedTime time.Duration
	ResidentBytes       int64
}

// Read fails for a process that has been reaped.
func Read(pid int) (Stat, error) {
	text, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return Stat{}, err
	}
	return Parse(text)
}

// Parse takes the content of a stat file.
func Parse(text []byte) (Stat, error) {
	// These count from the field after the name.
	const (
		state, parent, session                 = 0, 1, 3
		user, system, reapedUser, reapedSystem = 11, 12, 13, 14
		threads, start, resident               = 17, 19, 21
	)
	// A process chooses its name, which may hold parentheses and spaces.
	open, end := bytes.IndexByte(text, '('), bytes.LastIndexByte(text, ')')
	fields := bytes.Fields(text[end+1:])
	if open < 0 || end < open || len(fields) <= resident {
		return Stat{}, errors.New("the process has no status")
	}
	field := func(i int) int64 { return number(fields[i]) }
	return Stat{
		PID: int(number(bytes.TrimSpace(text[:open]))), Parent: int(field(parent)), Session: int(field(session)),
		Name: string(text[open+1 : end]), State: fields[state][0], Threads: int(field(threads)), StartTick: uint64(field(start)),
		OwnTime:       time.Duration(field(user)+field(system)) * clockTick,
		ReapedTime:    time.Duration(field(reapedUser)+field(reapedSystem)) * clockTick,
		ResidentBytes: field(resident) * int64(os.Getpagesize()),
	}, nil
}

func number(field []byte) int64 {
	n, _ := strconv.ParseInt(string(field), 10, 64)
	return n
}

// Ended is true of a zombie, unless only its first thread has gone.
func (s Stat) Ended() bool { return (s.State == 'Z' || s.State == 'X') && s.Threads <= 1 }
