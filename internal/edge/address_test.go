package edge

import (
	"testing"

	"github.com/paddock-sandbox/paddock/internal/config"
)

func TestLocate(t *testing.T) {
	for _, c := range []struct{ address, domain, cert, url, want string }{
		{"127.0.0.1:7233", "", "", "", "http://127.0.0.1:7233 localhost:7233"},
		{"[::]:80", "", "", "", "http://127.0.0.1 localhost"},
		{"[::1]:81", "", "", "", "http://[::1]:81 localhost:81"},
		{"[::]:443", "*.Box.example", "/c", "", "https://api.box.example box.example"},
		{"127.0.0.1:8443", "", "/c", "", "https://localhost:8443 localhost:8443"},
		{"127.0.0.1:7233", "box.example", "", "https://api.example/", "https://api.example box.example"},
	} {
		variables := map[string]string{"PADDOCK_DOMAIN": c.domain, "PADDOCK_TLS_CERT": c.cert, "PADDOCK_URL": c.url}
		settings, err := config.LoadDaemon(t.TempDir(), func(name string) string { return variables[name] })
		if got := Locate(settings, c.address); err != nil || got.URL+" "+got.Domain != c.want {
			t.Errorf("%+v: %+v, %v", c, got, err)
		}
	}
}
