//go:build linux

package sparse

import "golang.org/x/sys/unix"

// Copy gives a new file the first size bytes of another, and keeps their holes. It moves both offsets.
func Copy(to, from int, size int64) error {
	if err := Each(from, size, func(extent Extent) error { return copyExtent(to, from, extent) }); err != nil {
		return err
	}
	return unix.Ftruncate(to, size)
}

// copyExtent stops early at the end of a file that has shrunk.
func copyExtent(to, from int, extent Extent) error {
	if _, err := unix.Seek(to, extent.Start, unix.SEEK_SET); err != nil {
		return err
	}
	// copy_file_range can share blocks, but not between file systems.
	for offset, sameFS := extent.Start, true; offset < extent.End; {
		var count int
		var err error
		if sameFS {
			count, err = unix.CopyFileRange(from, &offset, to, nil, int(extent.End-offset), 0)
			if sameFS = err == nil; !sameFS {
				continue
			}
		} else {
			count, err = unix.Sendfile(to, from, &offset, int(extent.End-offset))
		}
		if err != nil || count == 0 {
			return err
		}
	}
	return nil
}
