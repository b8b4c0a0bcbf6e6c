package team

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/durable"
	"github.com/paddock-sandbox/paddock/internal/store"
)

const (
	// Some of E2B's clients insist on this prefix, and on lower-case hex after it.
	keyPrefix = "e2b_"
	// A key has too many random bytes to be guessed from its hash, so a fast hash will do.
	keyBytes     = 20
	keyIDBytes   = 6
	seedBytes    = 32
	maxNameBytes = 100
	envKeyName   = "paddock env"
)

// ErrRevoked is the cause with which a revocation ends the calls in progress.
var ErrRevoked = errors.New("the key was revoked")

var keyPattern = regexp.MustCompile(keyPrefix + `[0-9a-f]{40}`)

// HoldsKey reports whether text has in it something of a key's form.
func HoldsKey(text string) bool { return keyPattern.MatchString(text) }

type key struct {
	store.Key
	calls map[*context.CancelCauseFunc]struct{} // in progress
}

func hash(value string) string {
	sum := sha256.Sum256([]byte(value))
	return hex.EncodeToString(sum[:])
}

func randomHex(bytes int) string {
	data := make([]byte, bytes)
	_, _ = rand.Read(data) // it cannot fail
	return hex.EncodeToString(data)
}

func (r *Registry) rememberKey(row store.Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	k := r.keys[row.SHA256]
	if k == nil {
		k = &key{calls: map[*context.CancelCauseFunc]struct{}{}}
		r.keys[row.SHA256] = k
	}
	k.Key = row
	if !row.RevokedAt.IsZero() {
		for cancel := range k.calls {
			(*cancel)(ErrRevoked)
		}
	}
}

// Authenticate checks a key. The context that it returns carries the Caller, and
// ends if the key is revoked. Call done when the request is over.
func (r *Registry) Authenticate(ctx context.Context, value string) (_ context.Context, done func(), err error) {
	sum := hash(value)
	r.mu.Lock()
	defer r.mu.Unlock()
	k := r.keys[sum]
	if k == nil || !k.RevokedAt.IsZero() {
		return nil, nil, api.Errorf(api.Denied, "the API key is missing, unknown or revoked").
			WithHint("Get one on the server with `paddock env` or `paddock key create`.")
	}
	ctx, cancel := context.WithCancelCause(With(ctx, Caller{Team: r.teams[k.Team].Team, KeyID: k.ID}))
	k.calls[&cancel] = struct{}{}
	return ctx, func() {
		cancel(nil)
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(k.calls, &cancel)
	}, nil
}

// CreateKey makes a key, and its team if need be. Nothing can show the key again.
func (r *Registry) CreateKey(ctx context.Context, request api.CreateKeyRequest) (api.Key, error) {
	if len(request.Name) > maxNameBytes || strings.ContainsFunc(request.Name, unicode.IsControl) {
		return api.Key{}, api.Errorf(api.Invalid, "a key's name is one line of at most %d bytes", maxNameBytes)
	}
	r.changing.Lock()
	defer r.changing.Unlock()
	return r.addKey(ctx, api.Key{ID: randomHex(keyIDBytes), Team: request.Team, Name: request.Name, Value: keyPrefix + randomHex(keyBytes)})
}

func (r *Registry) addKey(ctx context.Context, made api.Key) (api.Key, error) {
	made.Team, made.CreatedAt = cmp.Or(made.Team, api.DefaultTeam), time.Now().UTC()
	if _, err := r.Team(made.Team); err != nil {
		if _, err := r.set(ctx, made.Team, api.TeamLimits{}); err != nil {
			return api.Key{}, err
		}
	}
	row := store.Key{Key: made, SHA256: hash(made.Value)}
	row.Value = ""
	if err := r.store.PutKey(context.WithoutCancel(ctx), row); err != nil {
		return api.Key{}, err
	}
	r.rememberKey(row)
	return made, nil
}

// EnvKey returns the same key of a team each time, and a new one once that is revoked.
// It too is stored as a hash: its value is worked out from its id and the seed file.
func (r *Registry) EnvKey(ctx context.Context, teamName string) (api.Key, error) {
	r.changing.Lock()
	defer r.changing.Unlock()
	seed, err := r.seed()
	if err != nil {
		return api.Key{}, err
	}
	for _, row := range r.rows() {
		row.Value = derive(seed, row.ID)
		if row.Team == cmp.Or(teamName, api.DefaultTeam) && row.RevokedAt.IsZero() && hash(row.Value) == row.SHA256 {
			return row.Key, nil
		}
	}
	id := randomHex(keyIDBytes)
	return r.addKey(ctx, api.Key{ID: id, Team: teamName, Name: envKeyName, Value: derive(seed, id)})
}

func derive(seed []byte, id string) string {
	mac := hmac.New(sha256.New, seed)
	mac.Write([]byte(id))
	return keyPrefix + hex.EncodeToString(mac.Sum(nil)[:keyBytes])
}

func (r *Registry) seed() ([]byte, error) {
	seed, err := os.ReadFile(r.seedPath)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(seed) < 2*seedBytes {
		seed = []byte(randomHex(seedBytes))
		err = durable.WriteFile(r.seedPath, seed)
	}
	return seed, err
}

func (r *Registry) rows() (rows []store.Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, k := range r.keys {
		rows = append(rows, k.Key)
	}
	slices.SortFunc(rows, func(a, b store.Key) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return rows
}

// Keys describes all keys, oldest first.
func (r *Registry) Keys() []api.Key {
	all := []api.Key{}
	for _, row := range r.rows() {
		all = append(all, row.Key)
	}
	return all
}

// Revoke ends a key, and the calls that are being made with it. It may be repeated.
func (r *Registry) Revoke(ctx context.Context, ref string) (api.Key, error) {
	r.changing.Lock()
	defer r.changing.Unlock()
	rows := r.rows()
	at := slices.IndexFunc(rows, func(row store.Key) bool { return row.ID == ref || row.SHA256 == hash(ref) })
	if at < 0 {
		// What was given may be a mistyped key, so it is not repeated.
		return api.Key{}, api.Errorf(api.NotFound, "there is no such key").WithHint("List them with `paddock key ls`.")
	}
	row := rows[at]
	if row.RevokedAt.IsZero() {
		row.RevokedAt = time.Now().UTC()
		if err := r.store.PutKey(context.WithoutCancel(ctx), row); err != nil {
			return api.Key{}, err
		}
		r.rememberKey(row)
	}
	return row.Key, nil
}
