//go:build linux

package envd

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"
)

func FuzzEnvelope(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x00\x0c" + `{"path":"a"}`))
	f.Add([]byte("\x00\x00\x00\x00\x03{}}"))
	f.Add([]byte("\x00\xff\xff\xff\xff{}"))
	f.Fuzz(func(t *testing.T, body []byte) {
		var request struct{ Path string }
		c := &call{r: httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(body[:min(len(body), smallMessageBytes)]))}
		if c.receive(&request) == nil && (body[0] != 0 || !json.Valid(body[envelopeHeader:][:binary.BigEndian.Uint32(body[1:])])) {
			t.Fatalf("%q was taken for %+v", body, request)
		}
	})
}

func FuzzSignature(f *testing.F) {
	sum := sha256.Sum256([]byte("/a:read:user:token:2000"))
	signed := "signature=v1_" + base64.RawStdEncoding.EncodeToString(sum[:])
	f.Add(signed + "&path=/a&username=user&signature_expiration=2000")
	f.Add(signed + "&path=/a&username=user&signature_expiration=3000")
	f.Fuzz(func(t *testing.T, text string) {
		query, _ := url.ParseQuery(text)
		s, err := parseSignature(query, "read", time.Unix(1000, 0))
		same := query.Get("path") == "/a" && query.Get("username") == "user" && strings.TrimLeft(query.Get("signature_expiration"), "+0") == "2000"
		if valid := err == nil && s.isBy("token"); valid && !same || !valid && same && strings.HasPrefix(text, signed+"&") || err == nil && s.isBy("other") {
			t.Fatalf("valid is %v for %v: %v", valid, query, err)
		}
	})
}
