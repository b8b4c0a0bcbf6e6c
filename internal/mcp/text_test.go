package mcp

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestAnEditKeepsTheFilesForm(t *testing.T) {
	for name, c := range map[string]struct{ file, old, replacement, want string }{
		"CRLF":           {"a\r\nb\r\n", "a\nb", "x\ny", "x\r\ny\r\n"},
		"a line in CRLF": {"a\r\nb\r\n", "a", "x\ny", "x\r\ny\r\nb\r\n"},
		"CRLF as given":  {"a\r\nb\r\n", "a\r\n", "x\r\n", "x\r\nb\r\n"},
		"mixed ends":     {"a\nb\nc\r\n", "a\nb", "x\ny", "x\ny\nc\r\n"},
		"BOM":            {"\uFEFFa", "a", "b", "\uFEFFb"},
		"UTF-16LE":       {"\xff\xfea\x00b\x00", "a", "é", "\xff\xfe\xe9\x00b\x00"},
		"UTF-16BE":       {"\xfe\xff\x00a\x00b", "a", "é", "\xfe\xff\x00\xe9\x00b"},
		"Latin-1":        {"caf\xe9 x", "x", "y", "caf\xe9 y"},
		"broken UTF-16":  {"\xff\xfea\x00\x00\xd8", "a", "b", "binary"},
		"binary":         {"a\x00", "a", "b", "binary"},
		"missing":        {"a", "b", "c", "not in the file"},
		"no old text":    {"a", "", "c", "empty"},
		"too large":      {"a", "a", strings.Repeat("x", maxFileBytes+1), "8 MiB"},
	} {
		got, _, err := edit([]byte(c.file), c.old, c.replacement, false)
		if err == nil && string(got) != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %.40q, %v; want %q", name, got, err, c.want)
		}
	}
}

func TestPagesAddUpToTheFile(t *testing.T) {
	var file, read strings.Builder
	for i := range 20_000 {
		fmt.Fprintln(&file, strings.Repeat("é", i%20))
	}
	for offset := 1; offset > 0; {
		text, err := page(file.String(), offset, 0)
		lines, note, _ := strings.Cut(text, "[")
		if err != nil || lines == "" || len(lines) > pageBytes {
			t.Fatalf("at %d: %d bytes, %v", offset, len(lines), err)
		}
		read.WriteString(lines)
		_, next, _ := strings.Cut(note, "offset ")
		offset = 0
		_, _ = fmt.Sscanf(next, "%d", &offset)
	}
	if read.String() != file.String() {
		t.Error("the pages differ from the file")
	}
}

func TestALongLineIsCutWithANotice(t *testing.T) {
	text, err := page("x"+strings.Repeat("é", 50_000), 0, 0)
	if err != nil || !utf8.ValidString(text) || len(text) > pageBytes+100 || !strings.Contains(text, "[70001 bytes were cut here.]") {
		t.Errorf("got %d bytes, %v", len(text), err)
	}
}
