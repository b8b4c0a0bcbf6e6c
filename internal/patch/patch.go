// Package patch writes changes in git's patch format, and measures them.
package patch

import (
	"bufio"
	"context"
	"crypto/sha1" //nolint:gosec // the format names blobs by SHA-1
	"encoding/hex"
	"fmt"
	"io"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/content"
	"github.com/paddock-sandbox/paddock/internal/linediff"
)

const (
	contextLines = 3
	shortID      = 7
	noFile       = "/dev/null"
)

var gitModes = map[api.FileType]string{api.RegularFile: "100644", api.ExecutableFile: "100755", api.SymbolicLink: "120000"}

// Options change what Write writes.
type Options struct {
	// OmitBinary names binary files without their content. Git cannot apply such a patch.
	OmitBinary bool
}

type writer struct {
	*bufio.Writer // its first error sticks, and Flush returns it
	Options
	store content.Store
}

// Write writes a patch that `git apply` takes.
func Write(ctx context.Context, out io.Writer, changes []api.Change, store content.Store, options Options) error {
	w := writer{bufio.NewWriterSize(out, 64<<10), options, store}
	for _, change := range changes {
		for _, part := range Parts(change) {
			if err := w.file(ctx, part); err != nil {
				return fmt.Errorf("%s: %w", change.Path, err)
			}
		}
	}
	return w.Flush()
}

// Parts returns the steps in which a patch has a change. It follows git, which
// has no single step between a file and a link.
func Parts(change api.Change) []api.Change {
	if change.Status != api.Modified || change.Old.IsLink() == change.New.IsLink() {
		return []api.Change{change}
	}
	path := string(change.Path)
	return []api.Change{api.NewChange(path, change.Old, nil), api.NewChange(path, nil, change.New)}
}

func (w writer) file(ctx context.Context, change api.Change) error {
	from, to := w.header(change)
	if sameContent(change) {
		return ctx.Err()
	}
	before, after, isText, err := texts(w.store, change)
	if err != nil {
		return err
	}
	if err := w.indexLine(ctx, change, !isText && !w.OmitBinary); err != nil {
		return err
	}
	switch {
	case !isText && w.OmitBinary:
		fmt.Fprintf(w, "Binary files %s and %s differ\n", from, to)
	case !isText:
		return w.binary(ctx, change)
	case len(before)+len(after) > 0:
		fmt.Fprintf(w, "--- %s\n+++ %s\n", endName(from), endName(to))
		w.hunks(before, after)
	}
	return nil
}

func sameContent(change api.Change) bool {
	return change.Old != nil && change.New != nil && change.Old.SHA256 == change.New.SHA256
}

// texts returns a change's lines, if both of its versions are text.
func texts(store content.Store, change api.Change) (before, after []string, isText bool, err error) {
	old, isText, err := content.Text(store, change.Old)
	if !isText {
		return nil, nil, false, err
	}
	current, isText, err := content.Text(store, change.New)
	return linediff.Split(old), linediff.Split(current), isText, err
}

// header returns the names by which the rest of the patch calls the two versions.
func (w writer) header(change api.Change) (from, to string) {
	oldPath, newPath := string(change.Path), string(change.Path)
	if change.Status == api.Renamed {
		oldPath = string(change.OldPath)
	}
	from, to = Quote("a/"+oldPath), Quote("b/"+newPath)
	fmt.Fprintf(w, "diff --git %s %s\n", from, to)
	switch {
	case change.Old == nil:
		fmt.Fprintf(w, "new file mode %s\n", gitModes[change.New.Type])
		from = noFile
	case change.New == nil:
		fmt.Fprintf(w, "deleted file mode %s\n", gitModes[change.Old.Type])
		to = noFile
	case change.Old.Type != change.New.Type:
		fmt.Fprintf(w, "old mode %s\nnew mode %s\n", gitModes[change.Old.Type], gitModes[change.New.Type])
	}
	if change.Status == api.Renamed {
		fmt.Fprintf(w, "similarity index %d%%\nrename from %s\nrename to %s\n", change.Similarity, Quote(oldPath), Quote(newPath))
	}
	return from, to
}

// endName marks where a name with spaces ends.
func endName(name string) string {
	if strings.Contains(name, " ") {
		return name + "\t"
	}
	return name
}

func (w writer) indexLine(ctx context.Context, change api.Change, full bool) error {
	var ids [2]string
	for i, version := range []*api.FileVersion{change.Old, change.New} {
		hash := sha1.New() //nolint:gosec // see the import
		ids[i] = strings.Repeat("0", 2*hash.Size())
		if version != nil {
			fmt.Fprintf(hash, "blob %d\x00", version.Size)
			if err := w.copyVersion(ctx, hash, version); err != nil {
				return err
			}
			ids[i] = hex.EncodeToString(hash.Sum(nil))
		}
		if !full {
			ids[i] = ids[i][:shortID]
		}
	}
	mode := ""
	if change.Old != nil && change.New != nil && change.Old.Type == change.New.Type {
		mode = " " + gitModes[change.New.Type]
	}
	_, err := fmt.Fprintf(w, "index %s..%s%s\n", ids[0], ids[1], mode)
	return err
}

func (w writer) copyVersion(ctx context.Context, to io.Writer, version *api.FileVersion) error {
	r, err := w.store.Open(version)
	if err != nil {
		return err
	}
	defer r.Close()
	return content.Copy(ctx, to, r, version)
}

func (w writer) hunks(before, after []string) {
	edits := linediff.Diff(before, after)
	for len(edits) > 0 {
		n := 1
		for n < len(edits) && edits[n].Start-edits[n-1].End <= 2*contextLines {
			n++
		}
		w.hunk(before, after, edits[:n])
		edits = edits[n:]
	}
}

func (w writer) hunk(before, after []string, edits []linediff.Edit) {
	first, last := edits[0], edits[len(edits)-1]
	lead, trail := min(contextLines, first.Start), min(contextLines, len(before)-last.End)
	fmt.Fprintf(w, "@@ -%s +%s @@\n", lineRange(first.Start-lead, last.End+trail), lineRange(first.NewStart-lead, last.NewEnd+trail))
	done := first.Start - lead
	for _, edit := range edits {
		w.lines(' ', before[done:edit.Start])
		w.lines('-', before[edit.Start:edit.End])
		w.lines('+', after[edit.NewStart:edit.NewEnd])
		done = edit.End
	}
	w.lines(' ', before[done:done+trail])
}

func lineRange(start, end int) string {
	switch end - start {
	case 0:
		return fmt.Sprintf("%d,0", start)
	case 1:
		return fmt.Sprint(start + 1)
	default:
		return fmt.Sprintf("%d,%d", start+1, end-start)
	}
}

func (w writer) lines(sign byte, lines []string) {
	for _, line := range lines {
		_ = w.WriteByte(sign)
		_, _ = w.WriteString(line)
		if !strings.HasSuffix(line, "\n") {
			_, _ = w.WriteString("\n\\ No newline at end of file\n")
		}
	}
}
