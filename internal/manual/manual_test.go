package manual

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const repository = "../.."

func readPages(t *testing.T) []Page {
	t.Helper()
	pages, err := Read(repository)
	if err != nil {
		t.Fatal(err)
	}
	return pages
}

func exists(name string) bool {
	found, _ := filepath.Glob(filepath.Join(repository, name))
	return len(found) > 0
}

func brokenLinks(page Page, pages []Page) (broken []string) {
	for _, link := range page.Links {
		if strings.Contains(link, ":") {
			continue // another site's
		}
		target, anchor, _ := strings.Cut(link, "#")
		if target == "" {
			target = path.Base(page.Path)
		}
		target = path.Join(path.Dir(page.Path), target)
		hasAnchor := func(other Page) bool { return other.Path == target && slices.Contains(other.Anchors, anchor) }
		if !exists(target) || anchor != "" && !slices.ContainsFunc(pages, hasAnchor) {
			broken = append(broken, link)
		}
	}
	return broken
}

func TestLinksAndAnchorsResolve(t *testing.T) {
	pages := readPages(t)
	for _, page := range pages {
		for _, link := range brokenLinks(page, pages) {
			t.Errorf("%s: the link to %s leads nowhere", page.Path, link)
		}
	}
	control := Parse("README.md", []byte("# The host's `--mount`\n[a](#the-hosts---mount) [b](#none) [c](docs/none.md) [d](docs)"))
	if got := fmt.Sprint(brokenLinks(control, []Page{control})); got != "[#none docs/none.md]" {
		t.Errorf("the control's broken links are %s", got)
	}
}

func TestTheReadmeLeadsToEveryPage(t *testing.T) {
	pages := readPages(t)
	readme := pages[slices.IndexFunc(pages, func(page Page) bool { return page.Path == "README.md" })]
	for _, page := range pages {
		if path.Dir(page.Path) == "docs" && !slices.Contains(readme.Links, page.Path) {
			t.Errorf("add %s to the README's tables", page.Path)
		}
	}
}

var (
	testName    = regexp.MustCompile(`^(Test|Fuzz|Benchmark)[A-Z]\w+`)
	sourcePath  = regexp.MustCompile(`^(internal|cmd|scripts|deploy|examples|bench|docs)/[\w./*-]+$`)
	ownVariable = regexp.MustCompile(`\bPADDOCK_[A-Z_]*[A-Z]\b`)
)

// sources returns the text of all that is neither a page nor fetched or built.
func sources(t *testing.T) string {
	t.Helper()
	var all strings.Builder
	err := filepath.WalkDir(repository, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if slices.Contains([]string{".git", ".tools", "node_modules"}, entry.Name()) && entry.IsDir() {
			return fs.SkipDir
		}
		if slices.Contains([]string{".go", ".sh", ".mjs", ".yml", ".yaml"}, filepath.Ext(name)) || entry.Name() == "Makefile" {
			content, err := os.ReadFile(name)
			all.Write(content)
			return err
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return all.String()
}

// missingNames lists the tests, files and variables that a page names and the source lacks.
func missingNames(page Page, source string) (missing []string) {
	for _, span := range page.Spans {
		if name := testName.FindString(span); name != "" && !strings.Contains(source, "func "+name+"(") {
			missing = append(missing, name)
		}
		if sourcePath.MatchString(span) && !exists(span) {
			missing = append(missing, span)
		}
	}
	for _, name := range ownVariable.FindAllString(strings.Join(slices.Concat(page.Spans, page.Scripts), " "), -1) {
		// Each key of daemon.toml has a variable that is named after it.
		key := strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(name, "PADDOCK_"), "_", "-"))
		if !strings.Contains(source, name) && !strings.Contains(source, `"`+key+`"`) {
			missing = append(missing, name)
		}
	}
	return missing
}

func TestWhatThePagesNameExists(t *testing.T) {
	source := sources(t)
	for _, page := range readPages(t) {
		for _, name := range missingNames(page, source) {
			t.Errorf("%s names %s, which does not exist", page.Path, name)
		}
	}
	control := Page{Spans: []string{"TestOne", "TestTwo", "internal/manual", "internal/none", "PADDOCK_A_KEY=1", "PADDOCK_OTHER"}}
	if got := fmt.Sprint(missingNames(control, `func TestOne() { "a-key" }`)); got != "[TestTwo internal/none PADDOCK_OTHER]" {
		t.Errorf("the control lacks %s", got)
	}
}

func TestMakeTargetsExist(t *testing.T) {
	makefile, err := os.ReadFile(filepath.Join(repository, "Makefile"))
	if err != nil {
		t.Fatal(err)
	}
	for _, page := range readPages(t) {
		for _, script := range slices.Concat(page.Spans, page.Scripts) {
			calls, _ := Calls(script, "make") // most spans are no scripts
			for _, args := range calls {
				if len(args) > 0 && !strings.ContainsAny(args[0][:1], "-ABCDEFGHIJKLMNOPQRSTUVWXYZ") && !strings.Contains(string(makefile), "\n"+args[0]+":") {
					t.Errorf("%s: the Makefile has no target %s", page.Path, args[0])
				}
			}
		}
	}
}

func TestCallsAreFoundWhereverTheyAre(t *testing.T) {
	calls, err := Calls("A=1 paddock run -- sh -c 'a b' >x # paddock no\n"+`eval "$(sudo paddock env "$X"y)" | echo paddock`, "paddock")
	if got := fmt.Sprintf("%q", calls); err != nil || got != `[["run" "--" "sh" "-c" "a b"] ["env" "$Xy"]]` {
		t.Errorf("got %s, %v", got, err)
	}
}
