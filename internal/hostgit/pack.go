package hostgit

import (
	"bytes"
	"encoding/hex"
	"io/fs"
	"os"
	"sort"
	"strings"
)

// The layouts are described in gitformat-pack(5).
const (
	packIndexSignature = "\xfftOc\x00\x00\x00\x02"
	packIndexHeadBytes = len(packIndexSignature) + 256*4
	packSignature      = "PACK\x00\x00\x00\x02"
	maxPackIndexBytes  = 64 << 20
)

// Pack is one of a repository's own packs. It is open, so git may repack meanwhile.
type Pack struct {
	// Name is the one that git would give it, without the extension.
	Name  string
	File  *os.File
	Size  int64
	Index []byte
	// Objects is how many it holds.
	Objects int

	idBytes int
}

// LargestPack returns nil if there is none, or it is not plainly sound. The caller closes its File.
func (s *Session) LargestPack() *Pack {
	root, err := os.OpenRoot(s.CommonDir)
	if err != nil {
		return nil
	}
	defer root.Close()
	names, _ := fs.Glob(root.FS(), "objects/pack/pack-*.pack") // the pattern is valid
	pack, largest := &Pack{idBytes: s.NewHash().Size()}, ""
	for _, name := range names {
		if info, err := root.Lstat(name); err == nil && info.Size() > pack.Size {
			largest, pack.Size = name, info.Size()
		}
	}
	if largest == "" {
		return nil
	}
	if pack.Index, err = ReadFile(s.CommonDir, strings.TrimSuffix(largest, ".pack")+".idx", maxPackIndexBytes); err != nil {
		return nil
	}
	if pack.File, err = OpenFile(root, largest); err != nil {
		return nil
	}
	if !pack.matchIndex() {
		_ = pack.File.Close()
		return nil
	}
	return pack
}

// matchIndex reports whether the index is this pack's, and lists all of it.
func (p *Pack) matchIndex() bool {
	if len(p.Index) < packIndexHeadBytes || !bytes.HasPrefix(p.Index, []byte(packIndexSignature)) {
		return false
	}
	count := p.Index[packIndexHeadBytes-4 : packIndexHeadBytes]
	objects, idBytes := int64(bigEndian.Uint32(count)), int64(p.idBytes)
	if int64(len(p.Index)-packIndexHeadBytes) < objects*(idBytes+8)+2*idBytes {
		return false
	}
	checksum := p.Index[len(p.Index)-2*p.idBytes:][:p.idBytes]
	p.Name, p.Objects = "pack-"+hex.EncodeToString(checksum), int(objects)
	return objects > 0 && p.hasAt(0, append([]byte(packSignature), count...)) && p.hasAt(p.Size-idBytes, checksum)
}

func (p *Pack) hasAt(offset int64, want []byte) bool {
	got := make([]byte, len(want))
	_, err := p.File.ReadAt(got, offset)
	return err == nil && bytes.Equal(got, want)
}

// Holds reports whether the pack has the object with this id, in hexadecimal.
func (p *Pack) Holds(id []byte) bool {
	var room [32]byte
	want, err := hex.AppendDecode(room[:0], id)
	_, found := sort.Find(p.Objects, func(i int) int {
		return bytes.Compare(want, p.Index[packIndexHeadBytes+i*p.idBytes:][:p.idBytes])
	})
	return err == nil && found
}
