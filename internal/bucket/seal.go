package bucket

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
)

// An encrypted object is this line, a random salt, and AES-256-GCM. Its key comes by
// HKDF from the secret, the salt and the object's name, so it is used once, and no
// object can stand in for another.
const (
	sealedMagic    = "paddock-sealed-1\n"
	saltBytes      = 32
	sealedOverhead = len(sealedMagic) + saltBytes + 16
	minSecretBytes = 32
)

var onlyNonce = make([]byte, 12)

// sealer is the secret. With none, objects are stored as they are.
type sealer []byte

func loadSealer(path string) (sealer, error) {
	secret, err := config.ReadKeyFile(path)
	if err == nil && len(secret) < minSecretBytes {
		err = api.Errorf(api.Invalid, "%s holds fewer than %d characters", path, minSecretBytes)
	}
	if err != nil {
		return nil, api.Errorf(api.Invalid, "bucket-encryption-key: %w", err).WithHint("It names a file with a random key. Make one with `openssl rand -base64 32`.")
	}
	return sealer(secret), nil
}

func (s sealer) cipherFor(name string, salt []byte) cipher.AEAD {
	// These fail only for sizes other than the ones given here.
	key, _ := hkdf.Key(sha256.New, s, salt, name, 32)
	block, _ := aes.NewCipher(key)
	aead, _ := cipher.NewGCM(block)
	return aead
}

// seal returns what to store, in buffer if that is needed and large enough.
func (s sealer) seal(buffer []byte, name string, data []byte) []byte {
	if s == nil {
		return data
	}
	salt := make([]byte, saltBytes)
	_, _ = rand.Read(salt) // it cannot fail
	return s.cipherFor(name, salt).Seal(append(append(buffer[:0], sealedMagic...), salt...), onlyNonce, data, nil)
}

// open works in place. With a secret it refuses a plain object, which anyone could have written.
func (s sealer) open(name string, stored []byte) ([]byte, error) {
	rest, sealed := bytes.CutPrefix(stored, []byte(sealedMagic))
	refuse := func(why string) ([]byte, error) {
		return nil, api.Errorf(api.Denied, "%s in the bucket %s", name, why).
			WithHint("Set bucket-encryption-key as it was on the host that wrote it, and run `paddock daemon stop`.")
	}
	switch {
	case s == nil && sealed:
		return refuse("is encrypted, and this host has no key")
	case s == nil:
		return stored, nil
	case !sealed || len(rest) < saltBytes:
		return refuse("is not encrypted, and this host has a key")
	}
	salt, body := rest[:saltBytes], rest[saltBytes:]
	data, err := s.cipherFor(name, salt).Open(body[:0], onlyNonce, body, nil)
	if err != nil {
		return refuse("was encrypted with another key, or is damaged")
	}
	return data, nil
}
