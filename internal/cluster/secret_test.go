package cluster

import (
	"bytes"
	"crypto/tls"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

var madeUp = strings.Repeat("made-up ", 5) + "secret"

func secretFrom(t *testing.T, text string) (Secret, error) {
	path := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return ReadSecret(path)
}

func TestASecretIsTheSameHoweverItWasSaved(t *testing.T) {
	utf16 := "\xff\xfe" + strings.Join(strings.Split(madeUp+"\r\n", ""), "\x00") + "\x00"
	for _, text := range []string{madeUp + "\n", "\ufeff" + madeUp + "\r\n\r\n", utf16} {
		if got, err := secretFrom(t, text); err != nil || len(got.roots) != 1 || string(got.roots[0]) != madeUp {
			t.Errorf("%q gave %q, %v", text, got.roots, err)
		}
	}
	if _, err := secretFrom(t, "short"+strings.Repeat(" ", 40)); !api.IsKind(err, api.Invalid) {
		t.Errorf("got %v", err)
	}
}

func TestSealedValuesOpenOnlyWithTheirSecretAndName(t *testing.T) {
	ours, theirs := Secret{[]root{root(madeUp)}}, Secret{[]root{root(madeUp + "!")}}
	sealed := ours.seal("a", []byte("token"))
	if value, err := ours.open("a", sealed); err != nil || string(value) != "token" || bytes.Contains(sealed, value) {
		t.Errorf("got %q, %v", value, err)
	}
	_, otherName := ours.open("b", sealed)
	if _, otherSecret := theirs.open("a", sealed); otherName == nil || otherSecret == nil {
		t.Errorf("got %v and %v", otherName, otherSecret)
	}
}

func TestASecondLineOpensWhatItSealed(t *testing.T) {
	both, err := secretFrom(t, madeUp+"!\r\n\r\n"+madeUp)
	if err != nil {
		t.Fatal(err)
	}
	next, old := Secret{both.roots[:1]}, Secret{both.roots[1:]}
	sealed, stale, err := both.renewed("a", old.seal("a", []byte("token")))
	if value, failure := next.open("a", sealed); !stale || err != nil || failure != nil || string(value) != "token" {
		t.Errorf("got %q, %v, %v, %v", value, stale, err, failure)
	}
	if _, stale, _ = both.renewed("a", sealed); stale {
		t.Error("it is sealed anew each time")
	}
	if _, err := secretFrom(t, madeUp+"\nshort"); !api.IsKind(err, api.Invalid) {
		t.Errorf("a short second line gave %v", err)
	}
}

func TestAReplicaTrustsOnlyTheNodeThatItMeant(t *testing.T) {
	ours, theirs := Secret{[]root{root(madeUp)}}, Secret{[]root{root(madeUp + "!")}}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	for _, answering := range []struct {
		secret  Secret
		id      string
		trusted bool
	}{{ours, "a", true}, {ours, "b", false}, {theirs, "a", false}} {
		server, _ := answering.secret.TLS(answering.id)
		go func() {
			if conn, err := listener.Accept(); err == nil {
				_ = tls.Server(conn, server).Handshake()
				conn.Close()
			}
		}()
		client, _ := ours.TLS("replica")
		client.ServerName = ServerName("a")
		conn, err := tls.Dial("tcp", listener.Addr().String(), client)
		if (err == nil) != answering.trusted {
			t.Errorf("%+v gave %v", answering, err)
		} else if err == nil {
			conn.Close()
		}
	}
}
