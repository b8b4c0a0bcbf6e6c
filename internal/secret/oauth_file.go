package secret

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/durable"
)

const (
	maxLoginFileBytes = 1 << 20
	// A lock that has not been touched for staleLock is one whose owner has died.
	staleLock = time.Minute
	lockPoll  = 100 * time.Millisecond
)

// sharedRefresh makes the secrets that share a file take turns. It is taken after an entry's fetching.
var sharedRefresh sync.Mutex

// loginFile is the content of an api.OAuthFile.
type loginFile struct {
	*api.OAuthFile
	document map[string]any
}

func readLoginFile(spec *api.OAuthFile) (*loginFile, error) {
	failure := api.Errorf(api.Invalid, "%s holds no login", spec.Path).WithHint("Log in again on the host.")
	info, err := os.Stat(spec.Path)
	if err != nil || !filepath.IsAbs(spec.Path) || !info.Mode().IsRegular() || info.Size() > maxLoginFileBytes {
		return nil, failure
	}
	data, err := os.ReadFile(spec.Path)
	decoder := json.NewDecoder(strings.NewReader(string(data)))
	decoder.UseNumber()
	f := &loginFile{OAuthFile: spec}
	if err != nil || decoder.Decode(&f.document) != nil || checkValue(f.get(f.RefreshToken)) != nil {
		return nil, failure
	}
	if access := f.get(f.AccessToken); access != "" && checkValue(access) != nil {
		return nil, failure
	}
	return f, nil
}

// find returns the object that holds a dotted key, or nil, and the key's last part.
func (f *loginFile) find(key string) (object map[string]any, name string) {
	parts := strings.Split(key, ".")
	object = f.document
	for _, part := range parts[:len(parts)-1] {
		object, _ = object[part].(map[string]any)
	}
	return object, parts[len(parts)-1]
}

func (f *loginFile) get(key string) string {
	if object, name := f.find(key); object[name] != nil {
		return fmt.Sprint(object[name])
	}
	return ""
}

func (f *loginFile) set(key string, value any) {
	if object, name := f.find(key); object != nil && name != "" {
		object[name] = value
	}
}

func (f *loginFile) digest() string {
	sum := sha256.Sum256([]byte(f.get(f.AccessToken) + "\n" + f.get(f.RefreshToken)))
	return hex.EncodeToString(sum[:])
}

// into returns rec with the file's tokens.
func (f *loginFile) into(rec *record, now time.Time) *record {
	login := *rec.OAuth
	login.RefreshToken, login.ExpiresAt = f.get(f.RefreshToken), jwtExpiry(f.get(f.AccessToken))
	if ms, err := strconv.ParseInt(f.get(f.ExpiresAtMS), 10, 47); err == nil {
		login.ExpiresAt = time.UnixMilli(ms).UTC()
	}
	next := rec.withValue(f.get(f.AccessToken), now)
	next.OAuth, next.Login = &login, f.digest()
	return next
}

// newSharedRecord is newRecord for a login that is in a file.
func newSharedRecord(spec api.SecretSpec, now time.Time) (*record, error) {
	f, err := readLoginFile(spec.OAuth.File)
	if err != nil {
		return nil, err
	}
	login := *spec.OAuth
	login.RefreshToken, spec.OAuth = f.get(f.RefreshToken), &login
	if spec, err = normalize(spec, now); err != nil {
		return nil, err
	}
	rec := f.into(&record{SecretSpec: spec}, now)
	return rec, rec.parseHosts()
}

// fileMoved reports whether the login's other user has refreshed it, replaced it or logged out.
func (r *record) fileMoved() bool {
	if r.OAuth == nil || r.OAuth.File == nil {
		return false
	}
	f, err := readLoginFile(r.OAuth.File)
	return err != nil || f.digest() != r.Login
}

// refreshSharedLogin asks the token server only if the file has nothing newer.
func (s *Store) refreshSharedLogin(ctx context.Context, rec *record) (*record, error) {
	sharedRefresh.Lock()
	defer sharedRefresh.Unlock()
	unlock, err := lockLogin(ctx, rec.OAuth.File.Lock)
	if err != nil {
		return nil, err
	}
	defer unlock()
	f, err := readLoginFile(rec.OAuth.File)
	if err != nil {
		return nil, err
	}
	if f.digest() != rec.Login {
		rec = f.into(rec, s.now())
		if expiry := rec.OAuth.ExpiresAt; rec.Value != "" && (expiry.IsZero() || expiry.Sub(s.now()) > tokenMargin) {
			return rec, nil
		}
	}
	return s.refreshIntoFile(ctx, rec, f)
}

// refreshIntoFile spends the refresh token only once it has room for the next.
func (s *Store) refreshIntoFile(ctx context.Context, rec *record, f *loginFile) (*record, error) {
	target, err := filepath.EvalSymlinks(f.Path)
	if err != nil {
		return nil, err
	}
	spare, err := os.CreateTemp(filepath.Dir(target), ".paddock-login-")
	if err == nil {
		defer os.Remove(spare.Name())
		defer spare.Close()
		_, err = spare.Write(make([]byte, 4*maxValueBytes))
	}
	if err != nil {
		return nil, fmt.Errorf("a refresh would log you out, since %s cannot be updated: %w", f.Path, err)
	}
	next, err := s.refreshLogin(ctx, rec)
	if err != nil {
		return nil, err
	}
	latest, err := readLoginFile(f.OAuthFile) // other keys in it may have changed meanwhile
	if err != nil || latest.digest() != f.digest() {
		return next, nil //nolint:nilerr // the user has logged out or in, which the next request notices
	}
	if err := latest.save(next, spare, target); err != nil {
		slog.Error("a refreshed login could not be written back, so its program must log in again", "file", f.Path, "error", err)
	} else {
		next.Login = latest.digest()
	}
	return next, nil
}

func (f *loginFile) save(rec *record, spare *os.File, target string) error {
	f.set(f.AccessToken, rec.Value)
	f.set(f.RefreshToken, rec.OAuth.RefreshToken)
	f.set(f.ExpiresAtMS, cmp.Or(rec.OAuth.ExpiresAt, rec.UpdatedAt.Add(time.Hour)).UnixMilli())
	f.set(f.RefreshedAt, rec.UpdatedAt.Format(time.RFC3339))
	data, err := json.MarshalIndent(f.document, "", "  ")
	if err == nil {
		_, err = spare.WriteAt(data, 0)
	}
	if err = errors.Join(err, spare.Truncate(int64(len(data))), spare.Sync()); err != nil {
		return err
	}
	if err := os.Rename(spare.Name(), target); err != nil {
		return err
	}
	_ = durable.Flush(filepath.Dir(target)) // the file is in place either way
	return nil
}

// lockLogin makes the folder dir, as the other program does while it refreshes.
func lockLogin(ctx context.Context, dir string) (unlock func(), err error) {
	for dir != "" {
		if err := os.Mkdir(dir, 0o700); !errors.Is(err, os.ErrExist) {
			return func() { _ = os.Remove(dir) }, err
		}
		if info, err := os.Lstat(dir); err == nil && info.IsDir() && time.Since(info.ModTime()) > staleLock && os.Remove(dir) == nil {
			continue
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("another program has been holding %s", dir)
		case <-time.After(lockPoll):
		}
	}
	return func() {}, nil
}
