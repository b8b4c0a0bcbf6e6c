package mcp

import (
	"bytes"
	"fmt"
	"strings"

	"golang.org/x/text/encoding/unicode"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	pageBytes = headBytes + tailBytes
	utf8Mark  = "\uFEFF"
)

var utf16Marks = map[string]unicode.Endianness{"\xff\xfe": unicode.LittleEndian, "\xfe\xff": unicode.BigEndian}

// decode returns a file's text without its byte order mark, and the way back.
// Bytes that are not UTF-8 are kept, so that an edit leaves them alone.
func decode(content []byte) (text string, encode func(string) []byte, _ error) {
	text, encode = string(content), func(text string) []byte { return []byte(text) }
	if rest, marked := strings.CutPrefix(text, utf8Mark); marked {
		text, encode = rest, func(text string) []byte { return []byte(utf8Mark + text) }
	} else if order, marked := utf16Marks[text[:min(len(text), 2)]]; marked {
		form := unicode.UTF16(order, unicode.UseBOM)
		encode = func(text string) []byte {
			data, _ := form.NewEncoder().Bytes([]byte(text)) // it replaces what it cannot encode
			return data
		}
		text, _ = form.NewDecoder().String(text) // the check below finds any loss
	}
	if strings.Contains(text, "\x00") || text != "" && !bytes.Equal(encode(text), content) {
		return "", nil, api.Errorf(api.Invalid, "this is a binary file of %d bytes", len(content)).WithHint("Look at it with run_command.")
	}
	return text, encode, nil
}

// page returns as many whole lines as fit, and a note if that is not all.
func page(text string, offset, limit int) (string, error) {
	if offset < 0 || limit < 0 {
		return "", api.Errorf(api.Invalid, "offset and limit cannot be negative")
	}
	var shown strings.Builder
	first, total := max(offset, 1), 0
	last := first - 1
	for line := range strings.Lines(text) {
		total++
		if total == last+1 && (limit == 0 || total-first < limit) && (total == first || shown.Len()+len(line) <= pageBytes) {
			shown.WriteString(line)
			last++
		}
	}
	switch {
	case total == 0:
		return "[The file is empty.]", nil
	case first > total:
		return "", api.Errorf(api.Invalid, "the file ends at line %d", total)
	case last < total:
		return fmt.Sprintf("%s[Lines %d to %d of %d. Go on with offset %d.]", clipped(shown.String()), first, last, total, last+1), nil
	}
	return clipped(shown.String()), nil
}

// edit replaces old, and keeps the file's encoding and line ends.
func edit(content []byte, old, replacement string, all bool) (_ []byte, count int, _ error) {
	text, encode, err := decode(content)
	if err != nil {
		return nil, 0, err
	}
	if old == "" {
		return nil, 0, api.Errorf(api.Invalid, "old_text is empty").WithHint("To set all of a file's content, use write_file.")
	}
	// A model writes \n whatever the file has.
	if crlf := strings.Count(text, "\r\n"); crlf > 0 && (crlf == strings.Count(text, "\n") || !strings.Contains(text, old)) {
		toCRLF := strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n")
		old, replacement = toCRLF.Replace(old), toCRLF.Replace(replacement)
	}
	switch count = strings.Count(text, old); {
	case count == 0:
		return nil, 0, api.Errorf(api.Invalid, "old_text is not in the file").WithHint("Read the file, and copy the text exactly.")
	case count > 1 && !all:
		return nil, 0, api.Errorf(api.Invalid, "old_text is in the file %d times", count).WithHint("Add lines around it until it is unique, or set replace_all.")
	case len(text)+count*(len(replacement)-len(old)) > maxFileBytes:
		return nil, 0, tooLarge("the result")
	}
	return encode(strings.ReplaceAll(text, old, replacement)), count, nil
}
