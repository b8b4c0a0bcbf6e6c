package project

import (
	"bufio"
	"bytes"
	"io"
	"os"

	"github.com/paddock-sandbox/paddock/api"
)

// takeHostPack adds the repository's largest pack as it is, if every object in it
// is among those listed, as after a clone or a gc. That saves most of the
// packing. It returns the pack's entries, and the list of what is left to pack.
func (b *gitDirBuilder) takeHostPack(listing *os.File) (entries []api.ManifestEntry, rest io.Reader, err error) {
	if b.git.Config.IsPartial() {
		return nil, fromStart(listing), nil
	}
	pack := b.git.LargestPack()
	if pack == nil {
		return nil, fromStart(listing), nil
	}
	b.project.openFiles = append(b.project.openFiles, pack.File)
	others, err := os.CreateTemp(b.git.Dir, "others-")
	if err != nil {
		return nil, nil, err
	}
	b.project.openFiles = append(b.project.openFiles, others)
	held, out, lines := 0, bufio.NewWriter(others), bufio.NewScanner(fromStart(listing))
	for lines.Scan() {
		// git lists no object twice.
		if id, _, _ := bytes.Cut(lines.Bytes(), []byte(" ")); pack.Holds(id) {
			held++
		} else {
			_, _ = out.Write(append(append(out.AvailableBuffer(), lines.Bytes()...), '\n')) // Flush repeats any error
		}
	}
	if lines.Err() != nil || held != pack.Objects {
		return nil, fromStart(listing), lines.Err()
	}
	return []api.ManifestEntry{
		b.addPackFile(pack.Name+".pack", pack.Size, source{open: pack.File}),
		b.addPackFile(pack.Name+".idx", int64(len(pack.Index)), source{content: pack.Index}),
	}, fromStart(others), out.Flush()
}

func fromStart(file *os.File) io.Reader { return io.NewSectionReader(file, 0, 1<<62) }
