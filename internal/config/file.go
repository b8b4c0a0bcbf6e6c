package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/suggest"
)

const (
	// maxRepairs bounds how often a file is parsed again with one more line's quotes straightened.
	maxRepairs = 100
	// maxKeys is needed because the decoder compares each key with all before it.
	maxKeys = 10_000
)

var straighten = strings.NewReplacer("“", `"`, "”", `"`, "„", `"`, "‘", "'", "’", "'", "\u00a0", " ", "\u200b", "")

var unquotedValue = regexp.MustCompile(`^\s*([\w.-]+)\s*[=:]\s*([^\s"'\[{#][^"'#]*?)\s*(#.*)?$`)

// parseFile reads the text of a paddock.toml.
func parseFile(path, text string) (Settings, error) { return parseKeys(Keys, path, text) }

func parseKeys(keys []*Key, path, text string) (Settings, error) {
	text, err := validTOML(path, text)
	if err != nil {
		return nil, err
	}
	r := fileReader{keys: keys, path: path, text: text, line: 1}
	r.parser.Reset([]byte(text))
	var table []string
	for r.parser.NextExpression() {
		node := r.parser.Expression()
		if node.Kind == unstable.KeyValue {
			err = r.readValue(r.keyParts(table, node), node.Value())
		} else {
			table = r.keyParts(nil, node)
			err = r.checkTable(table)
		}
		if err != nil {
			return nil, err
		}
	}
	return r.settings, r.parser.Error()
}

// validTOML straightens curly quotes, but only in lines that make no sense as they are.
func validTOML(path, text string) (string, error) {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if utf8.ValidString(line) {
			continue
		}
		if !strings.HasPrefix(strings.TrimSpace(line), "#") {
			return "", lineError(path, i+1, "this line is not UTF-8").WithHint("Save the file as UTF-8.")
		}
		lines[i] = ""
	}
	for repairs := 0; ; repairs++ {
		text = strings.Join(lines, "\n")
		if countKeys(text) > maxKeys {
			return "", api.Errorf(api.Invalid, "%s has more than %d keys", path, maxKeys).WithHint("Check that this is the file you meant.")
		}
		err := toml.Unmarshal([]byte(text), new(map[string]any))
		if err == nil {
			return text, nil
		}
		syntax, ok := errors.AsType[*toml.DecodeError](err)
		if !ok {
			return "", api.Errorf(api.Invalid, "%s: %w", path, err)
		}
		row, _ := syntax.Position()
		row = min(max(row, 1), len(lines))
		repaired := straighten.Replace(lines[row-1])
		if repaired == lines[row-1] || repairs == maxRepairs {
			return "", syntaxError(path, row, repaired, err)
		}
		lines[row-1] = repaired
	}
}

// countKeys counts each part of a dotted key, as far as the text's first fault.
func countKeys(text string) (count int) {
	var visit func(*unstable.Node)
	visit = func(node *unstable.Node) {
		if node.Kind == unstable.Key {
			count++
		}
		for child := node.Children(); child.Next(); {
			visit(child.Node())
		}
	}
	var parser unstable.Parser
	for parser.Reset([]byte(text)); parser.NextExpression(); {
		visit(parser.Expression())
	}
	return count
}

func syntaxError(path string, row int, line string, err error) error {
	message := strings.TrimPrefix(err.Error(), "toml: ")
	failure := lineError(path, row, "%s", message)
	if strings.Contains(message, "already") {
		return failure.WithHint(`Set each key once. A list takes several values: exclude = ["a", "b"]`)
	}
	if match := unquotedValue.FindStringSubmatch(line); match != nil {
		return failure.WithHint("Did you mean: %s = %q", match[1], match[2])
	}
	return failure.WithHint(`The file is TOML. Its lines look like this: memory = "4G"`)
}

type fileReader struct {
	keys       []*Key
	path, text string
	parser     unstable.Parser
	// line is the number of the line at offset, where the latest key or value began.
	line, offset int
	settings     Settings
}

func (r *fileReader) advanceTo(node *unstable.Node) {
	if offset := int(node.Raw.Offset); offset > r.offset {
		r.line += strings.Count(r.text[r.offset:offset], "\n")
		r.offset = offset
	}
}

// keyParts returns a dotted key's parts, after those of the table that it is in.
func (r *fileReader) keyParts(table []string, node *unstable.Node) []string {
	parts := append([]string(nil), table...)
	for part := node.Key(); part.Next(); {
		r.advanceTo(part.Node())
		parts = append(parts, string(part.Node().Data))
	}
	return parts
}

func (r *fileReader) checkTable(table []string) error {
	if len(table) == 1 && lookUp(r.keys, table[0]) == Env {
		return nil
	}
	return lineError(r.path, r.line, "unknown table [%s]", strings.Join(table, ".")).
		WithHint("Settings stand at the top of the file, under no heading. The only table is [env].")
}

func (r *fileReader) readValue(name []string, value *unstable.Node) error {
	key := lookUp(r.keys, name[0])
	if key == nil {
		return r.unknownKey(name[0])
	}
	r.advanceTo(value)
	switch {
	case key == Env && len(name) == 1 && value.Kind == unstable.InlineTable:
		for entry := value.Children(); entry.Next(); {
			if err := r.readValue(r.keyParts(name, entry.Node()), entry.Node().Value()); err != nil {
				return err
			}
		}
		return nil
	case key == Env && len(name) == 2:
		return r.readVariable(name[1], value)
	case len(name) > 1:
		return r.unknownKey(strings.Join(name, "."))
	case key.List && value.Kind == unstable.Array:
		for item := value.Children(); item.Next(); {
			r.advanceTo(item.Node())
			if err := r.add(key, "", item.Node()); err != nil {
				return err
			}
		}
		return nil
	}
	return r.add(key, "", value)
}

func (r *fileReader) readVariable(name string, value *unstable.Node) error {
	// In TOML a table runs to the end of the file, and swallows settings added there.
	if key := lookUp(r.keys, name); key != nil && name == strings.ToLower(name) {
		return lineError(r.path, r.line, "%s is in the table [env], where it would be a variable", name).
			WithHint(`Move it above [env]. If you do want such a variable, write env = ["%s=VALUE"].`, name)
	}
	if strings.Contains(name, "=") {
		return lineError(r.path, r.line, "%q is not a variable's name", name)
	}
	return r.add(Env, name+"=", value)
}

func (r *fileReader) add(key *Key, prefix string, node *unstable.Node) error {
	text := string(node.Data)
	switch node.Kind {
	case unstable.Array, unstable.InlineTable:
		return lineError(r.path, r.line, "%s takes a plain value here, not a list or a table", key.Name).
			WithHint("See --%s in `paddock run --help`.", key.Name)
	case unstable.Integer, unstable.Float:
		text = strings.ReplaceAll(text, "_", "")
	}
	if earlier, set := r.settings.find(key); set {
		return lineError(r.path, r.line, "%s is already set on line %d", key.Name, earlier.Line).WithHint("Remove one of the two.")
	}
	value, err := key.Parse(prefix+text, filepath.Dir(r.path))
	if err != nil {
		return lineError(r.path, r.line, "%s: %v", key.Name, err)
	}
	r.settings = append(r.settings, Setting{Key: key, Value: value, File: r.path, Line: r.line})
	return nil
}

func (r *fileReader) unknownKey(name string) error {
	var names []string
	for _, key := range r.keys {
		names = append(names, key.Name)
	}
	hint := fmt.Sprintf("The keys are %s.", strings.Join(names, ", "))
	if near := suggest.Nearest(standardName(name), names); near != "" {
		hint = fmt.Sprintf("Did you mean %q?", near)
	}
	return lineError(r.path, r.line, "unknown key %.60q", name).WithHint("%s", hint)
}

func lookUp(keys []*Key, name string) *Key {
	name = standardName(name)
	for _, key := range keys {
		if key.Name == name {
			return key
		}
	}
	return nil
}

// standardName accepts env_file and --env-file for env-file.
func standardName(name string) string {
	return strings.TrimLeft(strings.ReplaceAll(strings.ToLower(name), "_", "-"), "-")
}
