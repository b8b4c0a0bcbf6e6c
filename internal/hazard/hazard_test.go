package hazard_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/hazard"
	. "github.com/paddock-sandbox/paddock/internal/treetest"
)

func TestWarnings(t *testing.T) {
	from := Tree{"safe/package.json": Text(`{"scripts": {"test": "x"}, "version": "1"}`), "package.json": Text(`{}`), ".claude/settings.json": Text("deny")}
	cases := map[string]struct {
		file File
		want string
	}{
		"main.go":                   {Text("x"), ""},
		"docs/envrc.md":             {Text("x"), ""},
		".github/ISSUE_TEMPLATE.md": {Text("x"), ""},
		"safe/package.json":         {Text(`{"version": "2", "scripts": {"test": "x"}}`), ""},
		"sub/inside":                {Link("../main.go"), ""},
		"package.json":              {Text(`{"scripts": {"postinstall": "x"}}`), "scripts changed"},
		"odd/package.json":          {Text("\ufeff{}"), "scripts changed"},
		"sub/.ENVRC":                {Text("x"), "shell"},
		".vscode/tasks.json":        {Text("x"), "editor"},
		"sub/.idea":                 {Link("elsewhere"), "editor"},
		".github/workflows/ci.yml":  {Text("x"), "CI"},
		".husky/pre-commit":         {Text("x"), "hook"},
		".gitattributes":            {Text("x"), "git"},
		".claude/settings.json":     {File{}, "agent"},
		"paddock.toml":              {Text("x"), "sandboxes"},
		"absolute":                  {Link("/etc/passwd"), "out of the folder"},
		"sub/up":                    {Link("../../x"), "out of the folder"},
		"sub/roundabout":            {Link("root/.."), "out of the folder"},
		"hooks":                     {Link(".GIT/hooks"), "git's own"},
		"bare/HEAD":                 {Text("x"), "bare"},
		"bare/objects/x":            {Text("x"), "bare"},
		"bare/refs/x":               {Text("x"), "bare"},
	}
	to := Tree{}
	for name, c := range cases {
		to[name] = c.file
	}
	changes, store := Changes(from, to)
	checker := hazard.NewChecker(store, func(name string) bool {
		return slices.ContainsFunc(to.Paths(), func(file string) bool { return strings.HasPrefix(file+"/", name+"/") })
	})
	for _, change := range changes {
		got, err := checker.Warning(change)
		if want := cases[string(change.Path)].want; err != nil || !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, %v; want %q", change.Path, got, err, want)
		}
	}
}
