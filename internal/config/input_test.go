package config

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"
)

func FuzzEncodings(f *testing.F) {
	f.Add("a = 1\r\n\ufeffb = \"é𝄞\"\r\x1a")
	f.Add("\xff\xfea\x00\x00\xd8")
	f.Fuzz(func(t *testing.T, text string) {
		want, err := DecodeText("file", []byte(text))
		if strings.ContainsAny(want, "\r\x00") {
			t.Fatalf("got %q", want)
		}
		if err != nil || !utf8.ValidString(text) || strings.Contains(text, "\x00") {
			return
		}
		for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
			wide, _ := binary.Append(nil, order, utf16.Encode([]rune(byteOrder+text)))
			if got, err := DecodeText("file", wide); got != want || err != nil {
				t.Fatalf("%q in UTF-16 is %q, and not %q: %v", text, got, want, err)
			}
		}
	})
}

func TestKeysAreCounted(t *testing.T) {
	for _, form := range [][3]string{{"", "a%d = 1\n", ""}, {"", "[a%d]\n", ""}, {"a = [{", "a%d = 1,", "}]"}, {"b = “c”\n", "a%d.", "a = 1"}} {
		check := func(keys int) error {
			text := []byte(form[0])
			for i := range keys {
				text = fmt.Appendf(text, form[1], i)
			}
			_, err := validTOML("file", string(text)+form[2])
			return err
		}
		if within, past := check(100), check(maxKeys+1); within != nil || past == nil || !strings.Contains(past.Error(), "more than 10000 keys") {
			t.Errorf("%q: got %v within the limit, and %v past it", form, within, past)
		}
	}
}

func FuzzJSONDepth(f *testing.F) {
	f.Add(`{"a": ["]\"]", /*/ ] */ [{}], // ]` + "\n],}")
	f.Add(strings.Repeat(`["]",`, maxJSONDepth+1) + strings.Repeat("]", maxJSONDepth+1))
	f.Fuzz(func(t *testing.T, text string) {
		standard, err := StandardJSON(text)
		if err != nil {
			return
		}
		depth, deepest := 0, 0
		for decoder := json.NewDecoder(strings.NewReader(string(standard))); err == nil; deepest = max(deepest, depth) {
			decoder.UseNumber()
			var token json.Token
			switch token, err = decoder.Token(); token {
			case json.Delim('['), json.Delim('{'):
				depth++
			case json.Delim(']'), json.Delim('}'):
				depth--
			}
		}
		if got := jsonDepth(text); got != deepest || got > maxJSONDepth {
			t.Fatalf("got %d, and package json %d", got, deepest)
		}
	})
}
