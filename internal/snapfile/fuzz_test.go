//go:build linux

package snapfile

import (
	"crypto/sha256"
	"encoding/binary"
	"os"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// Each line is a node, or else the bytes of a file's content. The lengths and the checksum are right, as a forger's would be.
func FuzzLayer(f *testing.F) {
	const content = "\x00\x00\x00\x00\x00\x00\x00\x09" + "\x00\x00\x00\x02" + "\x00\x00\x00\x00\x00\x00\x00\x03hi" + "\x00\x00\x00\x00"
	f.Add(strings.Join([]string{
		`{"type":"folder"}`, `{"type":"file","name":"a","perm":2541,"uid":7,"link":1,"mtime":5,"mtime_ns":6,"xattrs":[{"name":"user.a","value":"b"}]}`, content,
		`{"type":"folder","name":"b","opaque":true}`, `{"type":"hardlink","name":"c","link":1}`, `{"type":"end"}`,
		`{"type":"symlink","name":"d","uid":1000,"gid":1000,"target":".."}`, `{"type":"whiteout","name":"e"}`, `{"type":"end"}`,
	}, "\n"))
	compressor, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest)) // the option is valid
	f.Fuzz(func(t *testing.T, script string) {
		var items []byte
		for line := range strings.SplitSeq(script, "\n") {
			if strings.HasPrefix(line, "{") {
				items = binary.BigEndian.AppendUint32(items, uint32(len(line)))
			}
			items = append(items, line...)
		}
		sum, root := sha256.Sum256(items), t.TempDir()
		defer func() { must(t, layer.RemoveAll(root)) }()
		err := unpack(t, compressor.EncodeAll(append(items, sum[:]...), binary.BigEndian.AppendUint32([]byte(magic), Version)), root+"/layer")
		if beside, _ := os.ReadDir(root); api.IsKind(err, api.Internal) || len(beside) > 1 {
			t.Fatalf("got %v, and made %v", err, beside)
		}
		if err != nil {
			return
		}
		must(t, unpack(t, packed(t, root+"/layer"), root+"/again"))
		if got, want := listing(t, root+"/again"), listing(t, root+"/layer"); got != want {
			t.Fatalf("got\n%s\nwant\n%s", got, want)
		}
	})
}
