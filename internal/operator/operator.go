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

// Keys is safe for concurrent use.
type Keys struct {
	path string

	mu    sync.Mutex
	keys  []storedKey
	links map[*context.CancelFunc]string // to the ids of their keys
}

// Open loads the file at path, which need not exist.
func Open(path string) (*Keys, error) {
	stored := file{Version: formatVersion}
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	if stored.Version != formatVersion {
		return nil, api.Errorf(api.Unsupported, "a newer Paddock wrote %s", path).WithHint("Upgrade Paddock.")
	}
	return &Keys{path: path, keys: stored.Keys, links: map[*context.CancelFunc]string{}}, nil
}

func hash(value string) string {
	sum := sha256.Sum256([]byte(value))
	return hex.EncodeToString(sum[:])
}

// replace needs mu.
func (k *Keys) replace(keys []storedKey) error {
	data, err := json.Marshal(file{formatVersion, keys})
	if err == nil {
		err = durable.WriteFile(k.path, data)
	}
	if err == nil {
		k.keys = keys
	}
	return err
}

// Create makes a key. Nothing can show it again.
func (k *Keys) Create(request api.CreateKeyRequest) (api.Key, error) {
	if request.Team != "" {
		return api.Key{}, api.Errorf(api.Invalid, "an operator's key belongs to no team")
	}
	if len(request.Name) > maxNameBytes || strings.ContainsFunc(request.Name, unicode.IsControl) {
		return api.Key{}, api.Errorf(api.Invalid, "a key's name is one line of at most %d bytes", maxNameBytes)
	}
	value := api.OperatorKeyPrefix + strings.ToLower(rand.Text()+rand.Text())
	made := api.Key{ID: hash(rand.Text())[:12], Name: request.Name, Operator: true, CreatedAt: time.Now().UTC()}
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.replace(append(slices.Clone(k.keys), storedKey{made, hash(value)})); err != nil {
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
func (k *Keys) Revoke(ref string) (api.Key, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	keys := slices.Clone(k.keys)
	at := slices.IndexFunc(keys, func(key storedKey) bool { return key.ID == ref || key.SHA256 == hash(ref) })
	if at < 0 {
		return api.Key{}, api.Errorf(api.NotFound, "there is no such key")
	}
	if keys[at].RevokedAt.IsZero() {
		keys[at].RevokedAt = time.Now().UTC()
		if err := k.replace(keys); err != nil {
			return api.Key{}, err
		}
	}
	for cut, id := range k.links {
		if id == keys[at].ID {
			(*cut)()
		}
	}
	return keys[at].Key, nil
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
