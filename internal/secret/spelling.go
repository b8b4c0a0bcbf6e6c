//go:build linux

package secret

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf16"
)

// minCoreBytes keeps the base64 of a very short value from matching by chance.
const minCoreBytes = 8

// swap is one text to take out of a reply, and what to put in its place.
type swap struct{ from, to string }

// spellings lists the forms in which a server may well repeat the record's values.
func (r *record) spellings(placeholder string) (swaps []swap) {
	for _, value := range r.sensitive() {
		for _, text := range escapedForms(value) {
			swaps = append(swaps, swap{text, placeholder})
		}
		swaps = append(swaps, base64Forms(value, placeholder)...)
	}
	return swaps
}

// escapedForms returns a value as it is, and as URLs, JSON and HTML have it.
func escapedForms(value string) []string {
	if !strings.ContainsFunc(value, func(r rune) bool { return !isUnreserved(r) }) {
		return []string{value}
	}
	query := url.QueryEscape(value)
	percent := strings.ReplaceAll(query, "+", "%20")
	goJSON, _ := json.Marshal(value) // a string always encodes
	plainJSON := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value)
	asciiJSON := unicodeEscape(plainJSON, `\u%04x`, "")
	return []string{
		value, query, percent, lowerEscapes(percent), strings.ReplaceAll(percent, "%2F", "/"), url.PathEscape(value),
		unquoted(string(goJSON)), unquoted(strconv.Quote(value)), plainJSON, asciiJSON,
		strings.ReplaceAll(asciiJSON, "/", `\/`),     // PHP
		unicodeEscape(plainJSON, `\u%04x`, `<>&='`),  // Gson
		unicodeEscape(plainJSON, `\u%04X`, "<>&+'`"), // .NET
		html.EscapeString(value),
	}
}

func isUnreserved(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '-' || r == '_' || r == '.'
}

func unquoted(text string) string { return text[1 : len(text)-1] }

func lowerEscapes(text string) string {
	parts := strings.Split(text, "%")
	for i, part := range parts[1:] {
		parts[i+1] = strings.ToLower(part[:2]) + part[2:]
	}
	return strings.Join(parts, "%")
}

// unicodeEscape escapes all that is not ASCII, and the marks given.
func unicodeEscape(text, format, marks string) string {
	var out strings.Builder
	for _, r := range text {
		if r < 0x80 && !strings.ContainsRune(marks, r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, format, unit)
		}
	}
	return out.String()
}

// base64Forms finds a value inside longer base64, such as Basic credentials
// with any user. There it has three spellings, by where in a group of three bytes it starts.
func base64Forms(value, placeholder string) (swaps []swap) {
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		for offset := range 3 {
			// Padding keeps what follows in step, so that the whole still decodes.
			padded := placeholder + "  "[:((len(value)-len(placeholder))%3+3)%3]
			if core := base64Core(encoding, value, offset); len(core) >= minCoreBytes {
				swaps = append(swaps, encodedSwaps(core, base64Core(encoding, padded, offset))...)
			}
		}
	}
	return swaps
}

// base64Core is the part of the encoding that the neighbours of text have no share in.
func base64Core(encoding *base64.Encoding, text string, offset int) string {
	encoded := encoding.EncodeToString(append(make([]byte, offset), text...))
	return encoded[(offset*8+5)/6 : (offset+len(text))*8/6]
}

// encodedSwaps covers base64 that has itself gone into JSON or a URL.
func encodedSwaps(from, to string) []swap {
	swaps := []swap{{from, to}}
	if strings.ContainsAny(from, "+/=") {
		swaps = append(swaps,
			swap{url.QueryEscape(from), url.QueryEscape(to)},
			swap{strings.ReplaceAll(from, "/", `\/`), to},
			swap{strings.ReplaceAll(from, "+", `\u002B`), to})
	}
	return swaps
}
