//go:build linux

package e2e

import (
	"archive/zip"
	"fmt"
	"net/http"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/lab"
)

// serveModule is a Go proxy with one module, example.com/tiny.
func serveModule(w http.ResponseWriter, r *http.Request) {
	const modFile = "module example.com/tiny\n"
	switch path.Ext(r.URL.Path) {
	case ".info":
		fmt.Fprint(w, `{"Version":"v1.0.0"}`)
	case ".mod":
		fmt.Fprint(w, modFile)
	case ".zip":
		archive := zip.NewWriter(w)
		defer archive.Close()
		file, _ := archive.Create("example.com/tiny@v1.0.0/go.mod")
		fmt.Fprint(file, modFile)
	default:
		http.NotFound(w, r)
	}
}

func TestPresetsDownloadFromMirrorsAndCannotPublish(t *testing.T) {
	e := NewOrdinary(t)
	l := e.Lab()
	mirrors := []*lab.Origin{
		l.HTTPS("go.example", http.HandlerFunc(serveModule)), l.HTTPS("npm.example", nil), l.HTTPS("pypi.example", nil),
		l.HTTPS("cargo.example", nil), l.HTTPS("conda.example", nil), l.HTTPS("github.com", nil),
	}
	for name, content := range map[string]string{
		".config/go/env":       "GOPROXY=https://go.example/proxy\nGOSUMDB=off\n",
		".npmrc":               "registry=https://npm.example/\n",
		".config/pip/pip.conf": "[global]\nindex-url = https://pypi.example/simple\n",
		".cargo/config.toml":   "[source.crates-io]\nreplace-with = 'work'\n[source.work]\nregistry = 'sparse+https://cargo.example/index/'\n",
		".condarc":             "channel_alias: https://conda.example\n",
	} {
		e.WriteFile(filepath.Join(e.Home, name), content)
	}
	e.Create("--name", "box", "--allow", "@go", "--allow", "@npm", "--allow", "@pypi", "--allow", "@cargo", "--allow", "@conda", "--allow", "@github")

	inBox(e, `cd; go mod download example.com/tiny@v1.0.0
		curl -fsS "$npm_config_registry"tiny "$PIP_INDEX_URL"/tiny/ $(grep -o 'https://[a-z./]*' /.cargo/config.toml)config.json
		curl -fsS https://conda.example/main/noarch/repodata.json 'https://github.com/o/r/info/refs?service=git-upload-pack'`)
	for _, request := range []string{
		"PUT https://go.example/proxy/example.com/tiny/@v/v2.0.0.zip", "PUT https://npm.example/tiny", "POST https://pypi.example/legacy/",
		"PUT https://cargo.example/api/v1/crates/new", "POST https://cargo.example/index/git-receive-pack", "POST https://conda.example/main",
		"POST https://github.com/o/r/git-receive-pack", "POST https://github.com/o/r/git-upload-pack/../git-receive-pack",
	} {
		guestShell(e, "box", "curl -sS --path-as-is -d x -X "+request).WantInStdout("Blocked by the Paddock sandbox")
	}
	for i, mirror := range mirrors {
		got := mirror.Requests()
		if len(got) == 0 || slices.ContainsFunc(got, func(r lab.Request) bool { return r.Method != http.MethodGet }) {
			t.Errorf("mirror %d got %v", i, got)
		}
	}
	if rules := e.Must("net", "suggest", "--used", "box"); strings.Count(rules, `"@`) != len(mirrors) {
		t.Errorf("each preset was used, but the suggestion is %s", rules)
	}
}
