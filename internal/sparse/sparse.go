//go:build linux

// Package sparse reads and copies files that are mostly holes, at the cost of what they hold.
package sparse

import (
	"errors"
	"hash/crc32"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Extent is a part of a file that may hold other bytes than zeros.
type Extent struct{ Start, End int64 }

// Each visits those of the first size bytes, in order. It moves the file's offset.
func Each(fd int, size int64, visit func(Extent) error) error {
	for offset := int64(0); offset < size; {
		start, err := unix.Seek(fd, offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) || err == nil && start >= size {
			break
		}
		if err == nil {
			offset, err = unix.Seek(fd, start, unix.SEEK_HOLE)
		}
		if err == nil {
			err = visit(Extent{start, min(offset, size)})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Extents lists what Each visits.
func Extents(file *os.File, size int64) (extents []Extent, err error) {
	err = Each(int(file.Fd()), size, func(extent Extent) error {
		extents = append(extents, extent)
		return nil
	})
	return extents, err
}

// CRC32C is the checksum of the first size bytes, holes included.
func CRC32C(file *os.File, size int64) (sum uint32, err error) {
	extents, err := Extents(file, size)
	if err != nil {
		return 0, err
	}
	table, buf, offset := crc32.MakeTable(crc32.Castagnoli), make([]byte, min(size, 256<<10)), int64(0)
	for _, extent := range extents {
		sum = addZeros(sum, extent.Start-offset)
		for offset = extent.Start; offset < extent.End; {
			n, err := file.ReadAt(buf[:min(int64(len(buf)), extent.End-offset)], offset)
			if errors.Is(err, io.EOF) {
				err = io.ErrUnexpectedEOF
			}
			if err != nil {
				return 0, err
			}
			sum, offset = crc32.Update(sum, table, buf[:n]), offset+int64(n)
		}
	}
	return addZeros(sum, size-offset), nil
}

// addZeros uses that each zero byte multiplies a checksum's register by x^8.
func addZeros(sum uint32, count int64) uint32 {
	register := ^sum
	for power := uint32(1) << (31 - 8); count > 0; count, power = count>>1, multiply(power, power) {
		if count&1 != 0 {
			register = multiply(register, power)
		}
	}
	return ^register
}

// multiply takes polynomials with the lowest term in the highest bit, modulo Castagnoli's.
func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a, b = a<<1, b>>1^b&1*crc32.Castagnoli {
		product ^= a >> 31 * b
	}
	return product
}
