//go:build linux

package microvm

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver/launch"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/monitor"
	"github.com/paddock-sandbox/paddock/internal/sparse"
)

const (
	pageSize   = 4096
	batchPages = 512
	// The bits of an entry of /proc/PID/pagemap.
	pagePresent, pageSwapped, pageOfFile = 1 << 63, 1 << 62, 1 << 61
)

// copyMemory writes a stopped machine's memory: the pages that it has changed, over
// those of the file that it began with. Pages that are all zero become holes, and
// those that the guest never touched are not read.
func copyMemory(ctx context.Context, pid int, size int64, to *os.File) error {
	l := &launch.Launch{}
	defer l.CloseHanded()
	open := func(name string) *os.File {
		return l.Open(fmt.Sprintf("/proc/%d/%s", pid, name), os.O_RDONLY|unix.O_NONBLOCK)
	}
	base, maps, pagemap, memory := open(fmt.Sprint("fd/", monitor.MemoryFD)), open("maps"), open("pagemap"), open("mem")
	if l.Err != nil {
		return fmt.Errorf("reading the machine's memory: %w", l.Err)
	}
	address, err := findMapping(maps, base)
	if err != nil {
		return err
	}
	extents, err := sparse.Extents(base, size)
	if err != nil {
		return err
	}
	entries, data := make([]byte, 8*batchPages), make([]byte, pageSize*batchPages)
	for offset := int64(0); offset < size && ctx.Err() == nil; offset += int64(len(data)) {
		if _, err := pagemap.ReadAt(entries, (address+offset)/pageSize*8); err != nil {
			return err
		}
		for len(extents) > 0 && extents[0].End <= offset {
			extents = extents[1:]
		}
		inBase := len(extents) > 0 && extents[0].Start < offset+int64(len(data))
		changed := func(page int) bool {
			entry := binary.NativeEndian.Uint64(entries[8*page:])
			return entry&(pagePresent|pageSwapped) != 0 && entry&pageOfFile == 0
		}
		if inBase {
			_, err = base.ReadAt(data, offset)
		}
		err = errors.Join(err, eachRun(changed, func(start, end int) error {
			_, err := memory.ReadAt(data[start:end], address+offset+int64(start))
			return err
		}), eachRun(func(page int) bool {
			return (inBase || changed(page)) && !bytes.Equal(data[page*pageSize:][:pageSize], zeroPage[:])
		}, func(start, end int) error {
			_, err := to.WriteAt(data[start:end], offset+int64(start))
			return err
		}))
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

var zeroPage [pageSize]byte

// eachRun passes the bounds, in bytes, of each row of wanted pages in a batch.
func eachRun(wanted func(page int) bool, do func(start, end int) error) error {
	for page := 0; page < batchPages; page++ {
		first := page
		for page < batchPages && wanted(page) {
			page++
		}
		if page > first {
			if err := do(first*pageSize, page*pageSize); err != nil {
				return err
			}
		}
	}
	return nil
}

// findMapping returns the address at which a process has the start of file.
func findMapping(maps io.Reader, file *os.File) (int64, error) {
	var st unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &st); err != nil {
		return 0, err
	}
	// Stacked file systems show other devices here than in a status, so the access tells it from a library.
	for lines := bufio.NewScanner(maps); lines.Scan() && st.Mode&unix.S_IFMT == unix.S_IFREG; {
		var start, end, offset, ino uint64
		var access, device string
		_, _ = fmt.Sscanf(lines.Text(), "%x-%x %s %x %s %d", &start, &end, &access, &offset, &device, &ino)
		if ino == st.Ino && offset == 0 && access == "rw-p" {
			return int64(start), nil
		}
	}
	return 0, errors.New("the monitor has not mapped the machine's memory")
}
