package patch

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/content"
	"github.com/paddock-sandbox/paddock/internal/linediff"
)

const (
	maxNameColumn = 50
	maxBar        = 30
)

// Measure counts the lines that a change adds and deletes, or marks it binary.
func Measure(change *api.Change, store content.Store) error {
	if sameContent(*change) && change.Old.IsLink() == change.New.IsLink() {
		return nil
	}
	before, after, isText, err := texts(store, *change)
	if change.Binary = !isText; !isText {
		return err
	}
	for _, edit := range linediff.Diff(before, after) {
		change.LinesDeleted += edit.End - edit.Start
		change.LinesAdded += edit.NewEnd - edit.NewStart
	}
	return nil
}

// Name is a change's path, or both of a rename's, fit for a terminal.
func Name(change api.Change) string {
	if change.Status == api.Renamed {
		return Quote(string(change.OldPath)) + " => " + Quote(string(change.Path))
	}
	return Quote(string(change.Path))
}

// WriteStat writes a table of measured changes, like `git diff --stat`.
func WriteStat(w io.Writer, changes []api.Change, palette Palette) error {
	if len(changes) == 0 {
		return nil
	}
	var nameWidth, most, added, deleted int
	for _, change := range changes {
		nameWidth = min(maxNameColumn, max(nameWidth, utf8.RuneCountInString(Name(change))))
		most = max(most, change.LinesAdded+change.LinesDeleted)
		added, deleted = added+change.LinesAdded, deleted+change.LinesDeleted
	}
	bar := func(sign string, lines int) string {
		if most > maxBar {
			lines = (lines*maxBar + most - 1) / most
		}
		return strings.Repeat(sign, lines)
	}
	for _, change := range changes {
		detail := fmt.Sprintf("%*d %s%s", len(fmt.Sprint(most)), change.LinesAdded+change.LinesDeleted,
			palette.paint(green, bar("+", change.LinesAdded)), palette.paint(red, bar("-", change.LinesDeleted)))
		if change.Binary {
			detail = fmt.Sprintf("Bin %d -> %d bytes", size(change.Old), size(change.New))
		}
		if _, err := fmt.Fprintf(w, " %-*s | %s\n", nameWidth, Name(change), strings.TrimRight(detail, " ")); err != nil {
			return err
		}
	}
	_, err := fmt.Fprintf(w, " %s changed, %s(+), %s(-)\n", Count(len(changes), "file"), Count(added, "insertion"), Count(deleted, "deletion"))
	return err
}

func size(version *api.FileVersion) int64 {
	if version == nil {
		return 0
	}
	return version.Size
}

// Count writes a number with a noun, in the plural where need be.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
