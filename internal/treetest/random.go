package treetest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/api"
)

// The names are few, so that edits collide and files turn into folders.
var names = []string{"a", "b", "c", "d.txt", "with space", "é\u202e", "new\nline", "-q\"\\", "\xff\t", "end "}

const textLines = 12

func drawPath(t *rapid.T) string {
	return strings.Join(rapid.SliceOfN(rapid.SampledFrom(names), 1, 3).Draw(t, "path"), "/")
}

// drawFile makes texts of numbered lines, so that the right merge is plain to see.
func drawFile(t *rapid.T, author string) File {
	id := rapid.IntRange(0, 999).Draw(t, "id")
	var text strings.Builder
	for n := range textLines {
		fmt.Fprintf(&text, "line %d of %s%d\n", n, author, id)
	}
	return rapid.SampledFrom([]File{
		Text(text.String()), Script(text.String()), Text(strings.ReplaceAll(text.String(), "\n", "\r\n")),
		Text(strings.TrimSuffix(text.String(), "\n")), Text(""), Text(fmt.Sprint("\x00\xfe", strings.Repeat(author, id))),
		Link("a"), Link("../nowhere"),
	}).Draw(t, "file")
}

// Draw makes a random tree.
func Draw(t *rapid.T) Tree {
	tree := Tree{}
	for range rapid.IntRange(2, 10).Draw(t, "files") {
		tree = tree.With(Tree{drawPath(t): drawFile(t, "base")})
	}
	return tree
}

// Edit returns a copy of the tree with up to most random edits. New lines bear the author's name.
func (tree Tree) Edit(t *rapid.T, author string, most int) Tree {
	tree = maps.Clone(tree)
	for range rapid.IntRange(0, most).Draw(t, author+" edits") {
		kind := rapid.SampledFrom([]string{"line", "line", "line", "add", "delete", "rename", "chmod", "replace"}).Draw(t, "edit")
		if kind == "add" || len(tree) == 0 {
			tree = tree.With(Tree{drawPath(t): drawFile(t, author)})
			continue
		}
		name := rapid.SampledFrom(tree.Paths()).Draw(t, "target")
		switch file := tree[name]; {
		case kind == "delete":
			delete(tree, name)
		case kind == "rename":
			delete(tree, name)
			tree = tree.With(Tree{drawPath(t): file})
		case kind == "replace", file.Type == api.SymbolicLink:
			tree[name] = drawFile(t, author)
		case kind == "chmod" && file.Type == api.RegularFile:
			tree[name] = Script(file.Content)
		case kind == "chmod":
			tree[name] = Text(file.Content)
		default:
			lines := strings.SplitAfter(file.Content, "\n")
			n := rapid.IntRange(0, min(textLines, len(lines))-1).Draw(t, "line")
			lines[n] = author + ": " + lines[n]
			tree[name] = File{file.Type, strings.Join(lines, "")}
		}
	}
	return tree
}

// Merged works out, path by path and line by line, what a merge of two edited
// trees must give. It is not sure where one path needs more than that: a
// conflict may then be right, and so may a merge that follows a rename.
func Merged(base, ours, theirs Tree) (merged Tree, sure bool) {
	merged = maps.Clone(ours)
	for _, name := range Changed(base, theirs) {
		file, ok := mergeFile(base[name], ours[name], theirs[name])
		if !ok || file.Type == "" && ours[name] != base[name] {
			return nil, false
		}
		if merged[name] = file; file.Type == "" {
			delete(merged, name)
		}
	}
	paths := merged.Paths()
	for i, name := range paths {
		if slices.ContainsFunc(paths[:i], func(other string) bool { return Nested(name, other) }) {
			return nil, false
		}
	}
	return merged, true
}

func choose[T comparable](base, ours, theirs T) (T, bool) {
	if ours == base {
		return theirs, true
	}
	return ours, theirs == base || theirs == ours
}

func mergeFile(base, ours, theirs File) (File, bool) {
	if file, ok := choose(base, ours, theirs); ok {
		return file, true
	}
	var lines [3][]string
	for i, file := range []File{base, ours, theirs} {
		if lines[i] = strings.SplitAfter(file.Content, "\n"); file.Type == "" || file.Type == api.SymbolicLink {
			return File{}, false
		}
	}
	kind, _ := choose(base.Type, ours.Type, theirs.Type)
	if text, ok := choose(base.Content, ours.Content, theirs.Content); ok {
		return File{kind, text}, true
	}
	if len(lines[0]) < textLines || len(lines[1]) != len(lines[0]) || len(lines[2]) != len(lines[0]) {
		return File{}, false
	}
	out := slices.Clone(lines[1])
	for n := range out {
		if lines[2][n] == lines[0][n] {
			continue
		}
		if from, to := max(n-1, 0), min(n+2, len(out)); !slices.Equal(lines[1][from:to], lines[0][from:to]) {
			return File{}, false
		}
		out[n] = lines[2][n]
	}
	return File{kind, strings.Join(out, "")}, true
}

// KeepsLinesOf reports whether every line that author wrote in the source tree is somewhere in this one.
func (tree Tree) KeepsLinesOf(source Tree, author string) bool {
	var all strings.Builder
	for _, file := range tree {
		all.WriteString(file.Content)
	}
	for _, file := range source {
		for line := range strings.Lines(file.Content) {
			if strings.Contains(line, author) && !strings.Contains(all.String(), line) {
				return false
			}
		}
	}
	return true
}
