package console

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/patch"
)

// How much of a patch the page is sent. It says what is left out.
const (
	maxDiffBytesPerFile = 256 << 10
	maxDiffBytes        = 8 << 20
)

// fileDiff is the hunks of one change, with all that could reorder or hide text made visible.
type fileDiff struct {
	Lines []string `json:"lines"`
	// Omitted counts the lines after those, which were too much to show.
	Omitted int `json:"omitted,omitempty"`
}

// splitPatch returns a diff for each of the changes from which the patch was written.
func splitPatch(raw io.Reader, changes []api.Change) ([]fileDiff, error) {
	diffs := make([]fileDiff, len(changes))
	var owners []*fileDiff // of each header in the patch
	for i, change := range changes {
		diffs[i].Lines = []string{}
		for range patch.Parts(change) {
			owners = append(owners, &diffs[i])
		}
	}
	visible, writer := io.Pipe()
	defer visible.Close()
	go func() { writer.CloseWithError(patch.Display(writer, raw, false)) }()
	var diff *fileDiff
	var inHunks bool
	var fileBytes, allBytes int
	for lines := bufio.NewReader(visible); ; {
		line, err := lines.ReadString('\n')
		switch {
		case errors.Is(err, io.EOF) && len(owners) == 0:
			return diffs, nil
		case err != nil:
			return nil, fmt.Errorf("the patch is incomplete: %w", err)
		case strings.HasPrefix(line, "diff --git ") && len(owners) > 0: // no line of a file begins so, since each has a sign
			diff, owners, inHunks, fileBytes = owners[0], owners[1:], false, 0
		case diff != nil && (inHunks || line[0] == '@'):
			inHunks = true
			if fileBytes += len(line); diff.Omitted > 0 || fileBytes > maxDiffBytesPerFile || allBytes+len(line) > maxDiffBytes {
				diff.Omitted++
				continue
			}
			allBytes += len(line)
			diff.Lines = append(diff.Lines, line[:len(line)-1])
		}
	}
}
