package repotest

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

const root = "../.."

// matches returns, for each first group that pattern finds in the files with that suffix, one such file.
func matches(t *testing.T, suffix, pattern string) map[string]string {
	t.Helper()
	tree, expression, found := os.DirFS(root), regexp.MustCompile(pattern), map[string]string{}
	err := fs.WalkDir(tree, ".", func(file string, entry fs.DirEntry, err error) error {
		switch name := path.Base(file); {
		case err != nil:
			return err
		case entry.IsDir() && (file != "." && name[0] == '.' || name == "node_modules"):
			return fs.SkipDir
		case !entry.Type().IsRegular() || !strings.HasSuffix(file, suffix):
			return nil
		}
		text, err := fs.ReadFile(tree, file)
		for _, match := range expression.FindAllSubmatch(text, -1) {
			found[string(match[1])] = file
		}
		return err
	})
	if err != nil || len(found) == 0 {
		t.Fatalf("found no %s in any *%s: %v", pattern, suffix, err)
	}
	return found
}

func TestDocsNameTestsThatExist(t *testing.T) {
	defined := matches(t, "_test.go", `(?m)^func (\w+)\(`)
	for name, page := range matches(t, ".md", `\b((?:Test|Fuzz)[A-Z]\w+)`) {
		if defined[name] == "" {
			t.Errorf("%s names %s, which does not exist", page, name)
		}
	}
}
