package preset

import (
	"fmt"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

func FuzzToolSettings(f *testing.F) {
	const url = "https://me:${TOKEN}@mirror.example/r"
	files := [][2]string{
		{"npm", "home/.npmrc"}, {"go", "home/.config/go/env"}, {"pypi", "etc/pip.conf"}, {"cargo", "home/.cargo/config.toml"},
		{"conda", "home/.condarc"}, {"apt", "etc/apt/sources.list"}, {"apt", "etc/apt/sources.list.d/a.sources"},
	}
	for i, text := range []string{
		"@a:registry=" + url, "GOPROXY=" + url + "|direct", "[global]\nextra-index-url:\n " + url,
		"[source.crates-io]\nreplace-with='m'\n[source.m]\nregistry='sparse+" + url + "/'", "channels:\n  - " + url,
		"deb [arch=amd64] " + url + " stable main", "Types: deb\nURIs: " + url + "\nSuites: stable",
	} {
		f.Add(uint8(i), text)
	}
	f.Fuzz(func(t *testing.T, which uint8, text string) {
		file := files[int(which)%len(files)]
		p, err := catalogOf(t, map[string]string{file[1]: text}, "TOKEN=hunter2").Resolve(file[0])
		if err != nil {
			t.Fatal(err)
		}
		if _, err := policy.New(api.Network{Allow: p.Rules}); err != nil || strings.Contains(fmt.Sprint(p.Rules, p.Env, p.Notes), "hunter2") {
			t.Fatalf("got %+v: %v", p, err)
		}
	})
}
