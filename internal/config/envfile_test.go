package config

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
)

// asSaved returns text in each form that editors and shells give it.
func asSaved(text string) map[string]string {
	windows := strings.ReplaceAll(text, "\n", "\r\n")
	encode := func(order binary.AppendByteOrder, text string) string {
		var data []byte
		for _, unit := range utf16.Encode([]rune(text)) {
			data = order.AppendUint16(data, unit)
		}
		return string(data)
	}
	return map[string]string{
		"plain":           text,
		"no last newline": strings.TrimSuffix(text, "\n"),
		"BOM and CRLF":    byteOrder + windows,
		"CR":              strings.ReplaceAll(text, "\n", "\r"),
		"UTF-16LE":        encode(binary.LittleEndian, byteOrder+windows),
		"UTF-16BE":        encode(binary.BigEndian, byteOrder+text),
		"UTF-16, no BOM":  encode(binary.LittleEndian, text),
	}
}

const sampleEnv = `# a comment

PLAIN=café 🙂
export EXPORTED=yes
  SPACED = around  # remark
EMPTY=
BLANK= # remark
COLOUR=#fff
URL=https://example.invalid/?a=b#c
DOUBLE="a \"b\"\n# c" # remark
SINGLE='a\n $HOME it'\''s'
WINDOWS=C:\new\table
LITERAL=${HOME}
SMART=“two words”
INNER="a “b” c"
PEM="one
two"
`

func TestEnvFileAsPeopleSaveIt(t *testing.T) {
	want := []string{
		"PLAIN=café 🙂", "EXPORTED=yes", "SPACED=around", "EMPTY=", "BLANK=", "COLOUR=#fff",
		"URL=https://example.invalid/?a=b#c", "DOUBLE=a \"b\"\n# c", `SINGLE=a\n $HOME it's`, `WINDOWS=C:\new\table`,
		"LITERAL=${HOME}", "SMART=two words", "INNER=a “b” c", "PEM=one\ntwo",
	}
	for form, content := range asSaved(sampleEnv) {
		got, err := ReadEnvFile(write(t, t.TempDir(), ".env", content))
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", form, got, err)
		}
	}
}

func TestEnvFileErrorsNameTheLineAndNoValue(t *testing.T) {
	for content, want := range map[string]string{
		"A='1\n2'\n\nhunter2\n":      ":4: this line is not NAME=value",
		"KEY: hunter2=\n":            ":1: this line is not NAME=value",
		"A=1\nKEY=\"hunter2\nB=2\n":  ":2: the value of KEY has no closing quote",
		"KEY=\"hunter2\nB=\"two\"\n": ":1: the value of KEY goes on after",
		"KEY=hunter2\x00\n\n":        "not text",
		strings.Repeat("#", 1<<20+1): "larger than 1 MiB",
	} {
		_, err := ReadEnvFile(write(t, t.TempDir(), ".env", content))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q: got %v, want %q", content, err, want)
		}
	}
}

func FuzzEnvFile(f *testing.F) {
	for _, content := range asSaved(sampleEnv) {
		f.Add([]byte(content))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		text, err := DecodeText(".env", data)
		if err != nil {
			return
		}
		pairs, _ := parseEnvFile(".env", text)
		for _, pair := range pairs {
			if _, err := Env.Parse(pair, "/"); err != nil || !literalVariable(pair, "") {
				t.Errorf("gave %q: %v", pair, err)
			}
		}
	})
}
