package console

import (
	"bytes"
	"crypto/rand"
	"embed"
	"fmt"
	"io/fs"
	"net/http"

	"github.com/paddock-sandbox/paddock/api"
)

// assets holds what scripts/build-console.sh made of the folder web, if it has run.
//
//go:embed all:assets
var assets embed.FS

const indexName = "index.html"

// pagePolicy allows no inline script, no text as HTML, and nothing from elsewhere. The terminal
// makes style sheets, which get the nonce, and gives colours by attribute. The screen draws data: images.
const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-%[1]s'; style-src-attr 'unsafe-inline'; " +
	"img-src 'self' data:; connect-src 'self'; frame-src http://*" + previewDomain + "%[2]s; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func builtPage(assets fs.FS) (fs.FS, error) {
	if _, err := fs.Stat(assets, "assets/"+indexName); err != nil {
		return nil, api.Errorf(api.Unsupported, "this build of Paddock has no console, because it was made without Node").
			WithHint("Install Node 20 or later and npm, run `make` again, and then `paddock daemon stop`; sandboxes go on.")
	}
	return fs.Sub(assets, "assets")
}

func index(page fs.FS) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		html, err := fs.ReadFile(page, indexName)
		if err != nil {
			return err
		}
		nonce := rand.Text()
		_, port := splitHost(r.Host)
		w.Header().Set("Content-Security-Policy", fmt.Sprintf(pagePolicy, nonce, port))
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_, _ = w.Write(bytes.ReplaceAll(html, []byte("{{nonce}}"), []byte(nonce))) // a caller that has gone needs no reply
		return nil
	}
}
