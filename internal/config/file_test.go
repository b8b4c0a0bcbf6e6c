package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

func write(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const sampleTOML = `# limits
memory = “1.5 GB”
CPUs = 2
pids = 1_000
no_workspace = false
include = "one"
exclude = [
  "“quoted”",  # curly quotes inside straight ones are kept
  'b',
]

[env]
GREETING = "héllo"
PORT = 8080
`

func TestFileAsPeopleSaveIt(t *testing.T) {
	want := []string{
		"2 memory 1536M", "3 cpus 2", "4 pids 1000", "5 no-workspace false", "6 include one",
		"8 exclude “quoted”", "9 exclude b", "13 env GREETING=héllo", "14 env PORT=8080",
	}
	for form, content := range asSaved(sampleTOML) {
		settings, _, err := readFile(Keys, write(t, t.TempDir(), FileName, content))
		var got []string
		for _, s := range settings {
			got = append(got, fmt.Sprintf("%d %s %s", s.Line, s.Key.Name, s.Value))
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", form, got, err)
		}
	}
}

func TestFileErrorsGiveTheLineAndASuggestion(t *testing.T) {
	for content, want := range map[string][2]string{
		"cpus = 1\n\nmemroy = '1G'":         {`:3: unknown key "memroy"`, `Did you mean "memory"?`},
		"banana = 1":                        {":1: unknown key", "The keys are image,"},
		"\nmemory = 512":                    {":2: memory:", "did you mean 512M"},
		"timeout = 'soon'":                  {":1: timeout:", "such as 90s"},
		"\nmemory = 2G # more":              {":2:", `Did you mean: memory = "2G"`},
		"memory: 2G":                        {":1:", `Did you mean: memory = "2G"`},
		"cpus = 1\ncpus = 2":                {":2:", "Set each key once"},
		"cpus = 1\nCPUS = 2":                {":2: cpus is already set on line 1", "Remove one"},
		"[limits]\nmemory = '1G'":           {":1: unknown table [limits]", "top of the file"},
		"[env]\nA = 'b'\nexclude = 'key'":   {":3: exclude is in the table [env]", "Move it above"},
		"memory = ['1G']":                   {":1: memory takes a plain value", "--help"},
		"env = [\n'A=1',\n'not a name',\n]": {":3: env:", "NAME=VALUE"},
		"image = 'caf\xe9'":                 {":1: this line is not UTF-8", "Save the file"},
	} {
		_, err := parseFile(FileName, content)
		if err == nil {
			t.Errorf("%q was accepted", content)
			continue
		}
		if failure := api.AsError(err); !strings.Contains(failure.Message, want[0]) || !strings.Contains(failure.Message+failure.Hint, want[1]) {
			t.Errorf("%q: got %q and %q, want %q", content, failure.Message, failure.Hint, want)
		}
	}
}

func TestLaterSourcesWin(t *testing.T) {
	home, project := t.TempDir(), t.TempDir()
	write(t, home, FileName, "memory = '2G'\ncpus = 1\nexclude = ['a']\nno-workspace = true\nenv = {A = 'user', B = 'user'}")
	write(t, project, ".git/HEAD", "")
	write(t, project, FileName, "memory = '1G'\nexclude = ['b']\nenv.B = 'project'\nenv.C = 'project'")
	write(t, project, "sub/"+FileName, "exclude = ['c']")
	files, err := Load(home, filepath.Join(project, "sub"))
	must(t, err)
	settings, err := files.Settings()
	must(t, err)
	settings = settings.Merge(Settings{
		{Key: Env, Value: "D"}, {Key: Env, Value: "MISSING"}, {Key: CPUs, Value: "2"}, {Key: Workspace, Value: project},
		{Key: EnvFile, Value: write(t, project, ".env", "C=file\nD=file")},
	})

	if got, want := settings.Limits(), (api.Limits{CPUs: 2, MemoryBytes: 1 << 30}); got != want {
		t.Errorf("limits = %+v, want %+v", got, want)
	}
	if got := settings.All(Exclude); !slices.Equal(got, []string{"a", "b", "c"}) {
		t.Errorf("exclude = %q", got)
	}
	if settings.Bool(NoWorkspace) {
		t.Error("--workspace did not take back no-workspace")
	}
	pairs, unset, err := settings.Environment(func(name string) (string, bool) { return "host", name == "D" })
	if err != nil || !slices.Equal(pairs, []string{"A=user", "B=project", "C=file", "D=host"}) || !slices.Equal(unset, []string{"MISSING"}) {
		t.Errorf("environment = %q, unset %q, %v", pairs, unset, err)
	}
}

func FuzzFile(f *testing.F) {
	f.Add(sampleTOML)
	f.Add("env = {A = 1}\nshare = ['~/x:rw']\nmount = true\n[[env]]\n")
	f.Fuzz(func(t *testing.T, text string) {
		settings, err := parseFile("/project/"+FileName, text)
		if err != nil {
			return
		}
		requests := strings.Join(newProject("/nowhere", "/project/"+FileName, settings, nil).Requests, "\n")
		for _, s := range settings {
			if s.Line < 1 || s.Line > 1+strings.Count(text, "\n") {
				t.Errorf("%s is on line %d", s.Key.Name, s.Line)
			}
			if s.Key.hostPath && !strings.Contains(requests, describe(s)) {
				t.Errorf("%s needs no approval", describe(s))
			}
		}
	})
}
