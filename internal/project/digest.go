package project

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"

	"github.com/paddock-sandbox/paddock/api"
)

// digest names all that a manifest says but the times of folders, which change
// with every file that comes and goes. It is empty if a file has no stamp.
func digest(manifest api.Manifest) string {
	sum := sha256.New()
	out := bufio.NewWriter(sum)
	// As JSON, the entries would take several times as long.
	for i := range manifest.Entries {
		entry := &manifest.Entries[i]
		if entry.Type == api.EntryFile && entry.Stamp == "" {
			return ""
		}
		_, _ = out.Write(appendEntry(out.AvailableBuffer(), entry))
	}
	manifest.Entries, manifest.Digest = nil, ""
	if json.NewEncoder(out).Encode(manifest) != nil || out.Flush() != nil {
		return ""
	}
	return hex.EncodeToString(sum.Sum(nil))
}

func appendEntry(out []byte, entry *api.ManifestEntry) []byte {
	for _, text := range [...]string{string(entry.Path), string(entry.Type), string(entry.Target), entry.Stamp} {
		out = append(binary.AppendUvarint(out, uint64(len(text))), text...)
	}
	var modified, tracked int64
	if entry.Type != api.EntryDir {
		modified = entry.MTimeNS
	}
	if entry.Tracked {
		tracked = 1
	}
	for _, number := range [...]int64{int64(entry.Mode), entry.Size, modified, tracked} {
		out = binary.AppendVarint(out, number)
	}
	return out
}
