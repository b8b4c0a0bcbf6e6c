//go:build linux

package secret

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/durable"
)

// Each file begins with its format and version.
const (
	keyFormat    = "paddock-secret-key 1\n"
	secretFormat = "paddock-secret 1\n"
	countFormat  = "paddock-secret-count 1\n"

	keyFile      = "key"
	secretSuffix = ".secret"
	countSuffix  = ".count"
	keyBytes     = 32
)

var errDamaged = errors.New("the file is damaged, or was written by a newer Paddock")

// vault is the folder of encrypted secrets. A secret's hosts and limits are
// sealed with its value, under its name, so none can be changed or swapped on disk.
type vault struct{ dir string }

func (v *vault) path(name string) string { return filepath.Join(v.dir, name) }

func (v *vault) list() (keys []string, err error) {
	files, err := os.ReadDir(v.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, file := range files {
		if key, ok := strings.CutSuffix(file.Name(), secretSuffix); ok {
			keys = append(keys, key)
		}
	}
	return keys, err
}

func (v *vault) readFile(name, format string) ([]byte, error) {
	data, err := os.ReadFile(v.path(name))
	if err != nil {
		return nil, err
	}
	if !strings.HasPrefix(string(data), format) {
		return nil, fmt.Errorf("%s: %w", v.path(name), errDamaged)
	}
	return data[len(format):], nil
}

func (v *vault) cipher() (cipher.AEAD, error) {
	key, err := v.readFile(keyFile, keyFormat)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil || len(key) != keyBytes {
		return nil, fmt.Errorf("%s: %w", v.path(keyFile), errDamaged)
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func (v *vault) makeKey() error {
	if err := os.MkdirAll(v.dir, 0o700); err != nil {
		return err
	}
	key := make([]byte, keyBytes)
	_, _ = rand.Read(key) // it never fails
	if err := durable.WriteFile(v.path(keyFile), append([]byte(keyFormat), key...)); err != nil {
		return err
	}
	return durable.Flush(filepath.Dir(v.dir))
}

func (v *vault) read(key string) (*record, error) {
	aead, err := v.cipher()
	if err != nil {
		return nil, err
	}
	sealed, err := v.readFile(key+secretSuffix, secretFormat)
	if err != nil {
		return nil, err
	}
	plain, err := aead.Open(nil, nil, sealed, []byte(secretFormat+key))
	if err != nil {
		return nil, err
	}
	rec := &record{}
	if err := json.Unmarshal(plain, rec); err != nil {
		return nil, err
	}
	return rec, rec.parseHosts()
}

func (v *vault) write(key string, rec *record) error {
	aead, err := v.cipher()
	if errors.Is(err, fs.ErrNotExist) {
		if err = v.makeKey(); err == nil {
			aead, err = v.cipher()
		}
	}
	if err != nil {
		return fmt.Errorf("opening the secret store: %w", err)
	}
	plain, err := json.Marshal(rec)
	if err != nil {
		return err
	}
	return durable.WriteFile(v.path(key+secretSuffix), aead.Seal([]byte(secretFormat), nil, plain, []byte(secretFormat+key)))
}

func (v *vault) remove(key string) error {
	if err := os.Remove(v.path(key + secretSuffix)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	_ = os.Remove(v.path(key + countSuffix)) // a stray count is reset with the next secret of its name
	return durable.Flush(v.dir)
}

func countText(n int64) []byte { return fmt.Appendf(nil, "%s%019d", countFormat, n) }

func (v *vault) resetCount(key string) error {
	return durable.WriteFile(v.path(key+countSuffix), countText(0))
}

// writeCount overwrites in place and does not wait for the disk, which would
// slow every request. The count survives the daemon; a power cut may lose its last seconds.
func (v *vault) writeCount(key string, n int64) error {
	file, err := os.OpenFile(v.path(key+countSuffix), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(countText(n))
	return errors.Join(err, file.Close())
}

// readCount takes a lost count to mean that the cap was reached.
func (v *vault) readCount(key string, limit int64) int64 {
	text, err := v.readFile(key+countSuffix, countFormat)
	n, badNumber := strconv.ParseInt(string(text), 10, 64)
	if err != nil || badNumber != nil || n < 0 {
		return limit
	}
	return n
}
