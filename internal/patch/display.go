package patch

import (
	"bufio"
	"errors"
	"io"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/termsafe"
)

// Palette says whether text is coloured.
type Palette bool

const (
	bold  = "\x1b[1m"
	red   = "\x1b[31m"
	green = "\x1b[32m"
	cyan  = "\x1b[36m"
	reset = "\x1b[m"
)

func (p Palette) paint(colour, text string) string {
	if !p || colour == "" || text == "" {
		return text
	}
	return colour + text + reset
}

// Display copies a patch for a person to read: whatever could drive a terminal
// or reorder text is made visible. Lines are bounded by linediff.MaxBytes.
func Display(w io.Writer, patch io.Reader, palette Palette) error {
	in, out := bufio.NewReader(patch), bufio.NewWriter(w)
	inHunk := false
	for {
		line, err := in.ReadString('\n')
		if errors.Is(err, io.EOF) && line == "" {
			return out.Flush()
		}
		if err != nil {
			return errors.Join(err, out.Flush())
		}
		var colour string
		colour, inHunk = lineColour(line[0], inHunk)
		text, crlf := strings.CutSuffix(line[:len(line)-1], "\r")
		text = termsafe.Block(text)
		if crlf && line[0] != ' ' {
			text += "^M"
		}
		if _, err := out.WriteString(palette.paint(colour, text) + "\n"); err != nil {
			return err
		}
	}
}

func lineColour(first byte, inHunk bool) (colour string, stillInHunk bool) {
	switch {
	case first == '@':
		return cyan, true
	case inHunk && first == '+':
		return green, true
	case inHunk && first == '-':
		return red, true
	case inHunk && (first == ' ' || first == '\\'):
		return "", true
	default:
		return bold, false
	}
}
