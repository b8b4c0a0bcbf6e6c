//go:build linux

package e2b

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

const (
	uploadsFolder = "uploads"
	// maxUploadBytes bounds all that a team keeps of files for its builds.
	maxUploadBytes = 10 << 30
	// leastUploadBytes is what an upload counts for, however small, so that their number is bounded too.
	leastUploadBytes = 256 << 10
	keepUploads      = 7 * 24 * time.Hour
	uploadWindow     = time.Hour
)

var hashPattern = regexp.MustCompile(`^[0-9a-f]{16,128}$`)

// uploadPath is in the team's own folder: the hash is the client's word, and is never checked.
func (s *Server) uploadPath(team, hash string) (string, error) {
	if !hashPattern.MatchString(hash) {
		return "", api.Errorf(api.Invalid, "the hash of a step's files must be in hexadecimal")
	}
	return filepath.Join(s.dir, team, uploadsFolder, hash), nil
}

func (s *Server) signUpload(team, hash string, expires int64) string {
	mac := hmac.New(sha256.New, []byte(s.uploadKey))
	_, _ = fmt.Fprintf(mac, "%q %q %d", team, hash, expires)
	return fmt.Sprintf("%x", mac.Sum(nil))
}

func (s *Server) offerUpload(w http.ResponseWriter, r *http.Request) error {
	team, hash, now := teamOf(r), r.PathValue("hash"), time.Now()
	_, missing := s.ownTemplate(r)
	path, err := s.uploadPath(team, hash)
	if err := cmp.Or(missing, err); err != nil {
		return err
	}
	expires := now.Add(uploadWindow).Unix()
	return httpjson.Write(w, http.StatusCreated, map[string]any{
		"present": os.Chtimes(path, now, now) == nil, // which also keeps it for this build
		"url":     fmt.Sprintf("%s/uploads/%s/%s?expires=%d&signature=%s", s.Status.URL, team, hash, expires, s.signUpload(team, hash, expires)),
	})
}

func (s *Server) upload(w http.ResponseWriter, r *http.Request) error {
	q := readQuery(r, "expires", "signature")
	team, hash, expires := r.PathValue("team"), r.PathValue("hash"), q.number("expires", 0, math.MaxInt64)
	if !sameToken(s.signUpload(team, hash, expires), q.text("signature")) || time.Now().Unix() > expires {
		return errUnauthorized
	}
	audit.Credit(r.Context(), team, "")
	path, err := s.uploadPath(team, hash)
	if err != nil {
		return err
	}
	file, err := s.beginUpload(filepath.Dir(path), r.ContentLength)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if _, err := io.CopyN(file, r.Body, r.ContentLength); err != nil {
		file.Close()
		return api.Errorf(api.Invalid, "the upload broke off, or the server's disk is full")
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// beginUpload clears old uploads away, and returns a file whose length already counts against the limit.
func (s *Server) beginUpload(dir string, length int64) (*os.File, error) {
	if length < 0 || length > maxUploadBytes {
		return nil, api.Errorf(api.Invalid, "an upload needs a Content-Length, of up to %d GiB", maxUploadBytes>>30)
	}
	s.uploading.Lock()
	defer s.uploading.Unlock()
	entries, _ := os.ReadDir(dir) // there is none at first
	total := length
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && (time.Since(info.ModTime()) < keepUploads || os.Remove(filepath.Join(dir, entry.Name())) != nil) {
			total += max(info.Size(), leastUploadBytes)
		}
	}
	if total > maxUploadBytes {
		return nil, api.Errorf(api.Exhausted, "a team keeps at most %d GiB of files for builds, each for a week after its last use", maxUploadBytes>>30)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(dir, "draft-")
	if err == nil {
		_ = file.Truncate(length) // a disk that refuses this refuses the content too
	}
	return file, err
}
