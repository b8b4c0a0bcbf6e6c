//go:build linux

package envd

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"hash"
	"io"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/e2b"
)

// signature is what a signed URL claims: a hash over path:operation:user:token[:expiry].
type signature struct {
	sum []byte
	// before has taken in all up to the token, so that a long path is hashed once for all sandboxes.
	before hash.Cloner
	after  string
}

// parseSignature refuses what no token could make right.
func parseSignature(query url.Values, operation string, now time.Time) (*signature, error) {
	text, versioned := strings.CutPrefix(query.Get("signature"), "v1_")
	// A + that was not escaped arrives as a space.
	sum, err := base64.RawStdEncoding.Strict().DecodeString(strings.ReplaceAll(text, " ", "+"))
	if !versioned || err != nil || len(sum) != sha256.Size {
		return nil, e2b.ErrBadToken
	}
	// With a colon in it, one signed text could be read as another path and operation.
	if strings.Contains(query.Get("username"), ":") {
		return nil, e2b.ErrBadToken
	}
	s := &signature{sum: sum, before: sha256.New().(hash.Cloner)}
	_, _ = io.WriteString(s.before, query.Get("path")+":"+operation+":"+query.Get("username")+":")
	if query.Has("signature_expiration") {
		expiry, err := strconv.ParseInt(query.Get("signature_expiration"), 10, 64)
		if err != nil {
			return nil, e2b.ErrBadToken
		}
		if expiry < now.Unix() {
			return nil, api.Errorf(api.Denied, "signature is already expired")
		}
		s.after = ":" + strconv.FormatInt(expiry, 10)
	}
	return s, nil
}

func (s *signature) isBy(token string) bool {
	h, err := s.before.Clone()
	if err != nil {
		return false
	}
	_, _ = io.WriteString(h, token+s.after)
	return subtle.ConstantTimeCompare(h.Sum(nil), s.sum) == 1
}
