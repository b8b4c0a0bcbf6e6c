package profile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
)

const maxSettingsBytes = 64 << 20

// Host is the user's side. Nothing in it may come from a project.
type Host struct {
	Home   string
	Getenv func(name string) string
	// Granted holds the variables in which the user gives the sandbox a secret anyway.
	Granted []string
	// Stored names the daemon's secrets.
	Stored []string
}

// values fills in a profile's {references}. One of them is a list of choices, of
// which the first that is set counts: {$VARIABLE|file#dotted.key|'literal'}.
type values struct {
	Host
	profile *Profile
	// named holds {placeholder} and its kin.
	named map[string]string
	// files holds the documents that have been read; nil for one that is missing.
	files map[string]map[string]any
	// origin says where the latest value came from.
	origin string
	// err is the first file that could not be read.
	err error
}

func (v *values) hostPath(name string) string {
	if v.profile.FolderVariable != "" && !strings.HasPrefix(name, "~/") {
		if moved := v.Getenv(v.profile.FolderVariable); filepath.IsAbs(moved) {
			return filepath.Join(moved, name)
		}
	}
	return filepath.Join(v.Home, filepath.FromSlash(v.profile.guestPath(name)))
}

// shown is a host's file as a message names it.
func (v *values) shown(name string) string {
	file := v.hostPath(name)
	if rest, inHome := strings.CutPrefix(file, v.Home+string(filepath.Separator)); inHome {
		return filepath.Join("~", rest)
	}
	return file
}

// text is value for a place that takes only text.
func (v *values) text(template string) string {
	if value := v.value(template); value != nil {
		return fmt.Sprint(value)
	}
	return ""
}

// value returns nil if a reference is not set. A template that is one reference keeps its type.
func (v *values) value(template string) any {
	end := strings.IndexByte(template, '}')
	start := strings.LastIndexByte(template[:max(end, 0)], '{')
	if start < 0 {
		return template
	}
	var out strings.Builder
	for rest := template; rest != ""; {
		before, reference, after := cutReference(rest)
		out.WriteString(before)
		if reference != "" {
			found := v.choose(reference)
			if found == nil || len(reference)+2 == len(template) {
				return found
			}
			fmt.Fprint(&out, found)
		}
		rest = after
	}
	return out.String()
}

// cutReference splits text around its first outermost pair of braces.
func cutReference(text string) (before, reference, after string) {
	start, depth := 0, 0
	for i, c := range text {
		switch {
		case c == '{':
			if depth++; depth == 1 {
				start = i
			}
		case c == '}' && depth > 0:
			if depth--; depth == 0 {
				return text[:start], text[start+1 : i], text[i+1:]
			}
		}
	}
	return text, "", ""
}

func (v *values) choose(reference string) any {
	for choice := range strings.SplitSeq(reference, "|") {
		if found := v.lookUp(v.text(strings.TrimSpace(choice))); found != nil && found != "" && found != false {
			return found
		}
	}
	return nil
}

func (v *values) lookUp(choice string) any {
	if literal, ok := strings.CutPrefix(choice, "'"); ok {
		return strings.TrimSuffix(literal, "'")
	}
	if variable, ok := strings.CutPrefix(choice, "$"); ok {
		v.origin = choice
		return strings.TrimSpace(v.Getenv(variable))
	}
	if token, ok := strings.CutPrefix(choice, "unsigned "); ok {
		return unsigned(v.lookUp(token))
	}
	file, key, isFile := strings.Cut(choice, "#")
	if !isFile {
		return v.named[choice]
	}
	v.origin = v.shown(file)
	return dig(v.document(file), key)
}

// unsigned keeps a JSON Web Token's claims, and takes away its power.
func unsigned(token any) any {
	text, _ := token.(string)
	if parts := strings.Split(text, "."); len(parts) == 3 {
		return parts[0] + "." + parts[1] + ".dW5zaWduZWQ"
	}
	return nil
}

// dig follows a dotted key. A name in the document may hold dots itself.
func dig(document map[string]any, key string) any {
	for i, c := range key {
		if inner, ok := document[key[:i]].(map[string]any); ok && c == '.' {
			return dig(inner, key[i+1:])
		}
	}
	return document[key]
}

func (v *values) document(name string) map[string]any {
	document, known := v.files[name]
	if !known {
		var err error
		document, err = readDocument(v.hostPath(name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			v.err = cmp.Or[error](v.err, api.Errorf(api.Invalid, "cannot read %s's %s: %w", v.profile.Name, v.shown(name), err).
				WithHint("Correct that file, or run without the profile: --agent none."))
		}
		v.files[name] = document
	}
	return document
}

// readDocument quotes nothing of the file in an error, since it may hold a key.
func readDocument(file string) (map[string]any, error) {
	info, err := os.Stat(file)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxSettingsBytes {
		return nil, errors.New("it is not a plain file of up to 64 MiB")
	}
	if filepath.Ext(file) == ".env" {
		return readEnvDocument(file), nil
	}
	data, err := os.ReadFile(file)
	text := strings.TrimPrefix(string(data), "\uFEFF")
	if err != nil || strings.TrimSpace(text) == "" {
		return nil, err
	}
	var document map[string]any
	if filepath.Ext(file) == ".toml" {
		if toml.Unmarshal([]byte(text), &document) != nil {
			return nil, errors.New("it is not valid TOML")
		}
		return document, nil
	}
	standard, _ := config.StandardJSON(text) // which leaves what it cannot parse
	decoder := json.NewDecoder(strings.NewReader(string(standard)))
	decoder.UseNumber()
	if decoder.Decode(&document) != nil {
		return nil, errors.New("it is not a valid JSON object")
	}
	return document, nil
}

// readEnvDocument takes a file that it cannot parse as empty: agents are laxer about these than Paddock.
func readEnvDocument(file string) map[string]any {
	pairs, _ := config.ReadEnvFile(file)
	document := map[string]any{}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		document[name] = value
	}
	return document
}

// fill resolves the references in a tree of settings, and leaves out what is not set.
func (v *values) fill(tree any) any {
	switch tree := tree.(type) {
	case string:
		return v.value(tree)
	case []any:
		filled := []any{}
		for _, item := range tree {
			if item = v.fill(item); item != nil {
				filled = append(filled, item)
			}
		}
		return filled
	case map[string]any:
		filled := map[string]any{}
		for name, item := range tree {
			if name, item := v.text(name), v.fill(item); name != "" && item != nil {
				merge(filled, map[string]any{name: item})
			}
		}
		return filled
	}
	return tree
}

// merge lays over on top of document, table by table.
func merge(document, over map[string]any) {
	for name, item := range over {
		below, belowIsTable := document[name].(map[string]any)
		if above, ok := item.(map[string]any); ok && belowIsTable {
			merge(below, above)
		} else {
			document[name] = item
		}
	}
}
