//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

const fetchWithKey = `curl -fsS -H "Authorization: Bearer ${KEY:-none}" https://api.example.com/`

func TestCopiesGetOnlyTheNetworkThatIsTheirs(t *testing.T) {
	e := NewOrdinary(t)
	service := e.Lab().HTTPS("api.example.com", http.HandlerFunc(echoKey))
	inline := api.SecretGrant{Name: "KEY", Inline: &api.SecretSpec{Value: firstValue, Hosts: []string{"api.example.com"}}}
	_, err := e.Client().Create(t.Context(), api.CreateRequest{Name: "box", Network: api.Network{Secrets: []api.SecretGrant{inline}}})
	e.must(err)
	e.Must("snapshot", "box", "ready")
	wantClosed := func(id string) {
		t.Helper()
		before := service.Connections()
		if guestShell(e, id, fetchWithKey).WantStatus(7); service.Connections() != before {
			t.Fatalf("%s reached the host", id)
		}
	}

	fork := strings.TrimSpace(e.Must("fork", "box"))
	guestShell(e, fork, fetchWithKey).WantStatus(0)
	wantAuthorization(t, service, firstValue)
	if log := e.Must("net", "log", "box"); log != "" {
		t.Errorf("the fork wrote in its parent's log: %s", log)
	}

	fresh := e.Create("--image", "ready")
	wantClosed(fresh)
	e.Must("net", "allow", fresh, "GET api.example.com")
	guestShell(e, fresh, fetchWithKey).WantStatus(0)
	wantAuthorization(t, service, "none")

	// Neither a pause nor a rollback brings back what was taken away, or shortens the log.
	e.Must("pause", fork)
	e.Must("net", "deny", fork, "api.example.com")
	wantClosed(fork)
	e.Must("rollback", fork, "ready")
	wantClosed(fork)
	e.Run("net", "log", fork).WantInStdout("used KEY")

	stored := func() bool {
		files, _ := os.ReadDir(filepath.Join(e.PaddockHome, "secrets"))
		return strings.Contains(fmt.Sprint(files), "inline-")
	}
	if e.Must("rm", "--force", "box"); !stored() {
		t.Error("the fork lost its secret with its parent")
	}
	if e.Must("rm", "--force", fork); stored() {
		t.Error("a snapshot keeps a secret that nothing can use")
	}
}

func TestAnImportedSnapshotIsClosedAndTrustsItsNewGateway(t *testing.T) {
	from, to := NewOrdinary(t), NewOrdinary(t)
	from.Lab().HTTPS("api.example.com", nil)
	service := to.Lab().HTTPS("api.example.com", nil)
	// One more root, so that the files differ in length from those that the saved kernel knew.
	to.WriteFile("../roots", string(to.Lab().CA.PEM)+string(from.Lab().CA.PEM))
	to.Environ = append(to.Environ, "SSL_CERT_FILE="+to.Path("../roots"))
	from.Create("--name", "box", "--allow", "GET api.example.com")
	inBox(from, fetchWithKey+"; cat $NODE_EXTRA_CA_CERTS")
	from.Must("exec", "--detach", "box", "--", "sleep", "1000")
	from.Must("snapshot", "box", "ready")
	from.Must("snapshot", "export", "ready", "../file")
	to.WriteFile("../file", from.ReadFile("../file"))
	to.Must("snapshot", "import", "../file")

	to.Create("--name", "box", "--image", "ready")
	if guestShell(to, "box", fetchWithKey).WantStatus(7); service.Connections() > 0 {
		t.Fatal("the file brought its rules along")
	}
	to.Must("net", "allow", "box", "GET api.example.com")
	inBox(to, "pgrep sleep; "+fetchWithKey+`; curl -fsS --cacert $NODE_EXTRA_CA_CERTS https://api.example.com/`)
	const sums = "cksum $SSL_CERT_FILE $NODE_EXTRA_CA_CERTS"
	wantText(t, inBox(to, sums), guestShell(to, to.Create(), sums).Stdout)
}
