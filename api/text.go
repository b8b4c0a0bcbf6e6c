package api

import (
	"encoding/json"
	"unicode/utf8"
)

// Text is a string that need not be UTF-8, such as a file name or an argument.
// Valid UTF-8 travels as a JSON string, anything else as {"base64": "..."}.
type Text string

type encodedText struct {
	Base64 []byte `json:"base64"`
}

// MarshalJSON implements json.Marshaler.
func (t Text) MarshalJSON() ([]byte, error) {
	if isPlain(t) {
		return append(append(append(make([]byte, 0, len(t)+2), '"'), t...), '"'), nil
	}
	if utf8.ValidString(string(t)) {
		return json.Marshal(string(t))
	}
	return json.Marshal(encodedText{[]byte(t)})
}

// UnmarshalJSON implements json.Unmarshaler.
func (t *Text) UnmarshalJSON(data []byte) error {
	if last := len(data) - 1; last > 0 && data[0] == '"' && data[last] == '"' && isPlain(data[1:last]) {
		*t = Text(data[1:last])
		return nil
	}
	if len(data) == 0 || data[0] != '{' {
		return json.Unmarshal(data, (*string)(t))
	}
	var encoded encodedText
	err := json.Unmarshal(data, &encoded)
	*t = Text(encoded.Base64)
	return err
}

// isPlain reports whether JSON holds text as it is, as it does most of a manifest's many names.
func isPlain[T Text | []byte](text T) bool {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&' {
			return false
		}
	}
	return true
}

// Texts converts strings to Text.
func Texts(in []string) []Text { return convert[Text](in) }

// Strings converts Text to strings.
func Strings(in []Text) []string { return convert[string](in) }

func convert[To, From ~string](in []From) []To {
	if in == nil {
		return nil
	}
	out := make([]To, len(in))
	for i, s := range in {
		out[i] = To(s)
	}
	return out
}
