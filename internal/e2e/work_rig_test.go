//go:build linux && work

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

// workPatience bounds one job. An emulated machine needs most of it.
const workPatience = 15 * patience

// everywhere runs a test on each tier as each user, in a sealed lab. The ordinary user has the subordinate ids that make a container one.
func everywhere(t *testing.T, test func(t *testing.T, e *Env)) {
	t.Helper()
	for _, tier := range api.Tiers {
		t.Run(tier, func(t *testing.T) {
			EachUser(t, func(t *testing.T, e *Env) {
				if e.UseTier(tier); tier == api.ContainerTier && !e.IsRoot() && os.Geteuid() == 0 {
					GiveSubordinateIDs(t, e.UID)
				}
				e.Lab()
				test(t, e)
			})
		})
	}
}

// tierOf returns the tier of an Env's sandboxes.
func tierOf(e *Env) string {
	tier := api.GVisorTier
	for _, pair := range e.Environ {
		if value, ok := strings.CutPrefix(pair, "PADDOCK_DEFAULT_ISOLATION="); ok {
			tier = value
		}
	}
	return tier
}

func tierHas(e *Env, capability string) bool {
	e.t.Helper()
	tier, err := e.Client().Tier(e.t.Context(), tierOf(e))
	e.must(err)
	return tier.Has(capability)
}

// mustWork runs a long script in a sandbox. Every command in it has to succeed.
func mustWork(e *Env, id, script string) Result {
	e.t.Helper()
	command := e.Command("exec", id, "--", "bash", "-eo", "pipefail", "-c", script)
	command.Timeout = workPatience
	return command.Run().WantStatus(0)
}

var fetchProjects = sync.OnceValues(func() ([]byte, error) {
	fetch := exec.Command("../../scripts/work-projects.sh")
	fetch.Stderr = os.Stderr
	return fetch.Output()
})

// fetched returns the path of something that scripts/work-projects.sh has fetched.
func fetched(e *Env, name string) string {
	e.t.Helper()
	dir, err := fetchProjects()
	e.must(err)
	return filepath.Join(strings.TrimSpace(string(dir)), name)
}

// checkOut makes the project a repository with a folder's files.
func checkOut(e *Env, source string) {
	e.t.Helper()
	e.must(os.CopyFS(e.Project, os.DirFS(source)))
	e.Own(e.Project)
	e.Shell("git init -q; git add .; git commit -qm start")
}

// serveNPM is the user's npm registry, for the packages of the site's lock file.
func serveNPM(e *Env) {
	e.t.Helper()
	const host = "npm.example"
	e.WriteFile(e.Home+"/.npmrc", "registry=https://"+host+"/\n")
	var lock struct {
		Packages map[string]struct{ Version, Integrity string }
	}
	e.must(json.Unmarshal([]byte(e.ReadFile(fetched(e, "node/package-lock.json"))), &lock))
	versions, tarballs := map[string]map[string]any{}, map[string]string{}
	for place, locked := range lock.Packages {
		_, name, isPackage := strings.CutLast(place, "node_modules/")
		if !isPackage {
			continue
		}
		sum, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(locked.Integrity, "sha512-"))
		e.must(err)
		tarball := fmt.Sprintf("/%s/-/%s-%s.tgz", name, path.Base(name), locked.Version)
		tarballs[tarball] = fetched(e, fmt.Sprintf("node/cache/_cacache/content-v2/sha512/%x/%x/%x", sum[:1], sum[1:2], sum[2:]))
		if versions[name] == nil {
			versions[name] = map[string]any{}
		}
		versions[name][locked.Version] = map[string]any{
			"name": name, "version": locked.Version, "dist": map[string]string{"tarball": "https://" + host + tarball, "integrity": locked.Integrity},
		}
	}
	e.Lab().HTTPS(host, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if name := r.URL.Path[1:]; versions[name] != nil {
			_ = json.NewEncoder(w).Encode(map[string]any{"name": name, "versions": versions[name]})
		} else if file := tarballs[r.URL.Path]; file != "" {
			http.ServeFile(w, r, file)
		} else {
			http.NotFound(w, r)
		}
	}))
}
