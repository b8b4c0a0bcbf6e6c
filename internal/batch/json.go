package batch

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/suggest"
)

// reader takes in the value of one field.
type reader func(json.RawMessage) error

// fields are all that an object may have.
type fields map[string]reader

// checkSyntax also refuses what package json would let pass with a changed meaning.
func checkSyntax(line string) error {
	switch {
	case line[0] == '[':
		return errors.New("it is not a JSON object but a list; `jq -c '.[]'` writes one task a line")
	case !utf8.ValidString(line):
		return errors.New("it is not UTF-8; save the file as that")
	case line[0] != '{':
		return errors.New("it is not a JSON object, which begins with {")
	}
	value := jsontext.Value(line)
	err := value.Compact(jsontext.AllowDuplicateNames(false), jsontext.AllowInvalidUTF8(false))
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		column := utf8.RuneCountInString(line[:min(int(syntax.ByteOffset), len(line))]) + 1
		return fmt.Errorf("it is not valid JSON at column %d: %w", column, syntax.Err)
	}
	return err
}

// eachMember goes by name, so that the order of writing makes no difference.
func eachMember(object json.RawMessage, visit func(name string, value json.RawMessage) error) error {
	var members map[string]json.RawMessage
	if json.Unmarshal(object, &members) != nil {
		return errors.New("it takes an object, in { and }")
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if err := visit(name, members[name]); err != nil {
			return fmt.Errorf("%.80q: %w", name, err)
		}
	}
	return nil
}

// read takes null for a field that is left out, as tables write it.
func (f fields) read(object json.RawMessage) error {
	return eachMember(object, func(name string, value json.RawMessage) error {
		read := f[name]
		if read == nil {
			known := slices.Sorted(maps.Keys(f))
			if near := suggest.Nearest(strings.ToLower(name), known); near != "" {
				return fmt.Errorf("there is no such field; did you mean %q?", near)
			}
			return fmt.Errorf("there is no such field; the fields here are %s", strings.Join(known, ", "))
		}
		if string(value) == "null" {
			return nil
		}
		return read(value)
	})
}

// whole takes 100.0 for 100, as tables write a column of numbers with a gap in it.
func whole(value json.RawMessage) json.RawMessage { return bytes.TrimSuffix(value, []byte(".0")) }

// scalar returns a string's content, or a number or a truth value as it is written.
func scalar(value json.RawMessage) (text string, err error) {
	switch value[0] {
	case '"':
		err = json.Unmarshal(value, &text)
		return text, err
	case '{', '[', 'n':
		return "", errors.New("it takes a string or a number")
	}
	return string(value), nil
}
