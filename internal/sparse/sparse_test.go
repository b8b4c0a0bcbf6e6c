//go:build linux

package sparse

import (
	"hash/crc32"
	"os"
	"path/filepath"
	"testing"
)

func TestChecksumIsThatOfAllBytes(t *testing.T) {
	const size = 5<<20 + 3
	for _, offsets := range [][]int64{nil, {0}, {size - 4}, {4095, 1 << 20, 3<<20 + 1}} {
		file, err := os.Create(filepath.Join(t.TempDir(), "file"))
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		whole := make([]byte, size)
		err = file.Truncate(size)
		for i := 0; err == nil && i < len(offsets); i++ {
			copy(whole[offsets[i]:], "data")
			_, err = file.WriteAt([]byte("data"), offsets[i])
		}
		if err != nil {
			t.Fatal(err)
		}
		if got, err := CRC32C(file, size); err != nil || got != crc32.Checksum(whole, crc32.MakeTable(crc32.Castagnoli)) {
			t.Errorf("with data at %v: %x, %v", offsets, got, err)
		}
	}
}
