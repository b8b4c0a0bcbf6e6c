package hostgit

import (
	"bytes"
	"compress/zlib"
	"context"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Commit is a commit taken apart, so that it can be made again elsewhere.
type Commit struct {
	Tree    string
	Parents []string
	// rest is the author, committer and message. Signatures are dropped, since
	// they would not hold for another tree or other parents.
	rest string
}

// ReadCommits reads commits of the scratch repository.
func (s *Session) ReadCommits(ctx context.Context, ids []string) ([]Commit, error) {
	out, err := s.Scratch.Output(ctx, Revisions(ids, nil), "cat-file", "--batch=%(objecttype) %(objectsize)")
	if err != nil {
		return nil, err
	}
	commits := make([]Commit, len(ids))
	for i, id := range ids {
		header, rest, _ := strings.Cut(out, "\n")
		var size int
		if _, err := fmt.Sscanf(header, "commit %d", &size); err != nil || size >= len(rest) {
			return nil, fmt.Errorf("%s is not a commit", id)
		}
		commits[i], out = parseCommit(rest[:size]), rest[size+1:]
	}
	return commits, nil
}

func parseCommit(text string) Commit {
	var commit Commit
	headers, message, _ := strings.Cut(text, "\n\n")
	for line := range strings.SplitSeq(headers, "\n") {
		switch name, value, _ := strings.Cut(line, " "); name {
		case "tree":
			commit.Tree = value
		case "parent":
			commit.Parents = append(commit.Parents, value)
		case "author", "committer", "encoding":
			commit.rest += line + "\n"
		}
	}
	commit.rest += "\n" + message
	return commit
}

// WriteCommit adds a commit to the scratch repository.
func (s *Session) WriteCommit(commit Commit) (id string, err error) {
	text := "tree " + commit.Tree + "\n"
	for _, parent := range commit.Parents {
		text += "parent " + parent + "\n"
	}
	return s.writeObject("commit", text+commit.rest)
}

// EmptyTree adds the tree of no files to the scratch repository.
func (s *Session) EmptyTree() (id string, err error) { return s.writeObject("tree", "") }

func (s *Session) writeObject(kind, content string) (id string, err error) {
	object := fmt.Appendf(nil, "%s %d\x00%s", kind, len(content), content)
	sum := s.NewHash()
	sum.Write(object)
	id = hex.EncodeToString(sum.Sum(nil))
	var packed bytes.Buffer
	compressor, _ := zlib.NewWriterLevel(&packed, zlib.NoCompression) // the level is valid
	_, _ = compressor.Write(object)                                   // a buffer takes all
	_ = compressor.Close()
	dir := filepath.Join(s.Dir, "objects", id[:2])
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	name := filepath.Join(dir, id[2:])
	if _, err := os.Stat(name); err == nil {
		return id, nil
	}
	return id, os.WriteFile(name, packed.Bytes(), 0o600)
}

// Subtrees returns the tree that each commit has at path, or "" if it has none.
func (s *Session) Subtrees(ctx context.Context, commits []string, path string) ([]string, error) {
	var input strings.Builder
	for _, id := range commits {
		input.WriteString(id + ":" + path + "\n")
	}
	out, err := s.Scratch.Output(ctx, input.String(), "cat-file", "--batch-check=%(objecttype) %(objectname)")
	trees := make([]string, len(commits))
	for i, line := range strings.Split(out, "\n") {
		if id, ok := strings.CutPrefix(line, "tree "); ok && i < len(trees) {
			trees[i] = id
		}
	}
	return trees, err
}

// ReplaceSubtree returns the tree of outer with another tree at path.
func (s *Session) ReplaceSubtree(ctx context.Context, outer, path, tree string) (string, error) {
	listing, err := s.Scratch.Output(ctx, "", "ls-tree", "-z", outer)
	if err != nil {
		return "", err
	}
	empty, err := s.EmptyTree()
	if err != nil {
		return "", err
	}
	name, below, isDeeper := strings.Cut(path, "/")
	var kept strings.Builder
	inner := empty
	for line := range strings.SplitAfterSeq(listing, "\x00") {
		if fields, lineName, _ := strings.Cut(line, "\t"); lineName != name+"\x00" {
			kept.WriteString(line)
		} else if id, ok := strings.CutPrefix(fields, "040000 tree "); ok {
			inner = id
		}
	}
	if isDeeper {
		if tree, err = s.ReplaceSubtree(ctx, inner, below, tree); err != nil {
			return "", err
		}
	}
	if tree != empty {
		kept.WriteString("040000 tree " + tree + "\t" + name + "\x00")
	}
	id, err := s.Scratch.Output(ctx, kept.String(), "mktree", "-z", "--missing")
	return strings.TrimSpace(id), err
}

// EndHistoryAt makes the scratch repository take a commit for one with no parents.
func (s *Session) EndHistoryAt(commit string) error {
	return os.WriteFile(filepath.Join(s.Dir, "shallow"), append([]byte(commit+"\n"), s.Shallow...), 0o600)
}
