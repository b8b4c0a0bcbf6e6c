// Package operator keeps the keys that stand for the daemon's own user, and lets their
// holders use the native API through the server's port. They share nothing with teams'
// keys: neither form, nor store, nor route. So neither kind can be taken for the other.
package operator

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/durable"
)

const (
	formatVersion = 1
	maxNameBytes  = 100
)

type file struct {
	Version int         `json:"version"`
	Keys    []storedKey `json:"keys"`
}

type storedKey struct {
	api.Key
	// A key has too many random bytes to be guessed from its hash, so a fast hash will do.
	SHA256 string `json:"sha256"`
}

// editor may change the keys that it is given.
type editor func([]storedKey) ([]storedKey, error)

// Keys is safe for concurrent use.
type Keys struct {
	// change stores what edit makes, and then has it adopted.
	change func(ctx context.Context, edit editor) error

	mu    sync.Mutex
	keys  []storedKey
	links map[*context.CancelFunc]string // to the ids of their keys
}

// Open loads the file at path, which need not exist.
func Open(path string) (*Keys, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	k := &Keys{links: map[*context.CancelFunc]string{}}
	var changing sync.Mutex // the only writer of keys holds it
	k.change = func(_ context.Context, edit editor) error {
		changing.Lock()
		defer changing.Unlock()
		keys, err := edit(slices.Clone(k.keys))
		if err != nil {
			return err
		}
		data, _ := json.Marshal(file{formatVersion, keys}) // these are plain values
		if err = durable.WriteFile(path, data); err == nil {
			k.adopt(keys)
		}
		return err
	}
	k.keys, err = decode(path, data)
	return k, err
}

func decode(place string, data []byte) ([]storedKey, error) {
	var stored file
	if data == nil {
		return nil, nil
	}
	if err := json.Unmarshal(data, &stored); err != nil {
		return nil, fmt.Errorf("reading %s: %w", place, err)
	}
	if stored.Version != formatVersion {
		return nil, api.Errorf(api.Unsupported, "a newer Paddock wrote %s", place).WithHint("Upgrade Paddock.")
	}
	return stored.Keys, nil
}

func hash(value string) string {
	sum := sha256.Sum256([]byte(value))
	return hex.EncodeToString(sum[:])
}

// adopt cuts the links of the keys that are no longer good.
func (k *Keys) adopt(keys []storedKey) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.keys = keys
	for cut, id := range k.links {
		if !slices.ContainsFunc(keys, func(key storedKey) bool { return key.ID == id && key.RevokedAt.IsZero() }) {
			(*cut)()
		}
	}
}

// Create makes a key. Nothing can show it again.
func (k *Keys) Create(ctx context.Context, request api.CreateKeyRequest) (api.Key, error) {
	if request.Team != "" {
		return api.Key{}, api.Errorf(api.Invalid, "an operator's key belongs to no team")
	}
	if len(request.Name) > maxNameBytes || strings.ContainsFunc(request.Name, unicode.IsControl) {
		return api.Key{}, api.Errorf(api.Invalid, "a key's name is one line of at most %d bytes", maxNameBytes)
	}
	value := api.OperatorKeyPrefix + strings.ToLower(rand.Text()+rand.Text())
	made := api.Key{ID: hash(rand.Text())[:12], Name: request.Name, Operator: true, CreatedAt: time.Now().UTC()}
	add := func(keys []storedKey) ([]storedKey, error) { return append(keys, storedKey{made, hash(value)}), nil }
	if err := k.change(ctx, add); err != nil {
		return api.Key{}, err
	}
	made.Value = value
	return made, nil
}

// List describes all keys, oldest first.
func (k *Keys) List() (all []api.Key) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, key := range k.keys {
		all = append(all, key.Key)
	}
	return all
}

// Revoke ends a key, given by id or value, and its links. It fails as api.NotFound if that is no operator's key.
func (k *Keys) Revoke(ctx context.Context, ref string) (revoked api.Key, _ error) {
	err := k.change(ctx, func(keys []storedKey) ([]storedKey, error) {
		at := slices.IndexFunc(keys, func(key storedKey) bool { return key.ID == ref || key.SHA256 == hash(ref) })
		if at < 0 {
			return nil, api.Errorf(api.NotFound, "there is no such key")
		}
		if keys[at].RevokedAt.IsZero() {
			keys[at].RevokedAt = time.Now().UTC()
		}
		revoked = keys[at].Key
		return keys, nil
	})
	return revoked, err
}

// admit calls cut if the key is revoked before done is called.
func (k *Keys) admit(value string, cut context.CancelFunc) (id string, done func(), err error) {
	if !strings.HasPrefix(value, api.OperatorKeyPrefix) {
		return "", nil, api.Errorf(api.Denied, "this takes an operator's key; a team's key is for E2B's API alone")
	}
	sum := hash(value)
	k.mu.Lock()
	defer k.mu.Unlock()
	at := slices.IndexFunc(k.keys, func(key storedKey) bool { return key.SHA256 == sum && key.RevokedAt.IsZero() })
	if at < 0 {
		return "", nil, api.Errorf(api.Denied, "the operator's key is unknown or revoked")
	}
	k.links[&cut] = k.keys[at].ID
	return k.keys[at].ID, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.links, &cut)
	}, nil
}
