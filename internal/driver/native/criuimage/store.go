//go:build linux

// Package criuimage keeps CRIU's images as a save. Images say which mounts, capabilities and
// seccomp filter a guest comes back with, so only those that were signed here are unpacked.
package criuimage

import (
	"archive/tar"
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/durable"
)

// The files of a save, and those that it adds to the images.
const (
	archiveFile, signatureFile = "images.tar", "images.sig"
	needsFile, hostFile        = "needs.json", "host.txt"
	format                     = 1
)

// Store packs and unpacks saves.
type Store struct {
	// KeyFile is made at the first use.
	KeyFile string
}

var makingKey sync.Mutex

func (s Store) signer() (hash.Hash, error) {
	makingKey.Lock()
	defer makingKey.Unlock()
	key, err := os.ReadFile(s.KeyFile)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(key) == 0 {
		key = []byte(rand.Text())
		err = errors.Join(os.WriteFile(s.KeyFile, key, 0o600), durable.Flush(s.KeyFile))
	}
	return hmac.New(sha256.New, key), err
}

// describeHost covers what running programs have found out, and would not ask again. That includes
// the monotonic clock, which a boot sets back: a restore without privileges makes no time namespace.
func describeHost() []byte {
	var name unix.Utsname
	_ = unix.Uname(&name)
	cpus, _ := os.ReadFile("/proc/cpuinfo")
	features := regexp.MustCompile(`(?m)^(flags|Features)\s*:.*`).Find(cpus)
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return fmt.Appendf(nil, "%d\n%s\n%s\n%s", format, unix.ByteSliceToString(name.Release[:]), features, boot)
}

// Pack fills the folder save from a dump, which it uses up, and from what the restore needs.
func (s Store) Pack(images string, needs any, save string) error {
	signer, keyErr := s.signer()
	data, err := json.Marshal(needs)
	if err := errors.Join(keyErr, err, keepUserNamespace(images),
		os.WriteFile(filepath.Join(images, needsFile), data, 0o600), os.WriteFile(filepath.Join(images, hostFile), describeHost(), 0o600)); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(save, archiveFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(io.MultiWriter(file, signer))
	if err := errors.Join(archive.AddFS(os.DirFS(images)), archive.Close(), file.Close()); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(save, signatureFile), signer.Sum(nil), 0o600)
}

// Unpack makes the folder images, and fills in needs. It fails as driver.ErrIncompatible for a
// save from elsewhere, of which it parses nothing.
func (s Store) Unpack(save string, needs any, images string) error {
	file, err := s.openSigned(save)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := extract(tar.NewReader(file), images); err != nil {
		return err
	}
	host, hostErr := os.ReadFile(filepath.Join(images, hostFile))
	data, err := os.ReadFile(filepath.Join(images, needsFile))
	switch err := errors.Join(hostErr, err); {
	case err != nil:
		return err
	case !bytes.Equal(host, describeHost()):
		return fmt.Errorf("%w: the host has restarted, or is another", driver.ErrIncompatible)
	}
	return json.Unmarshal(data, needs)
}

func (s Store) openSigned(save string) (*os.File, error) {
	foreign := fmt.Errorf("%w: this tier restores only what was saved here", driver.ErrIncompatible)
	signer, err := s.signer()
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(filepath.Join(save, signatureFile)); errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() != sha256.Size {
		return nil, foreign
	}
	signature, err := os.ReadFile(filepath.Join(save, signatureFile))
	if err != nil {
		return nil, err
	}
	file, err := os.Open(filepath.Join(save, archiveFile))
	if err != nil {
		return nil, err
	}
	if _, err = io.Copy(signer, io.NewSectionReader(file, 0, 1<<62)); err == nil && !hmac.Equal(signer.Sum(nil), signature) {
		err = foreign
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func extract(archive *tar.Reader, dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		file, err := os.OpenFile(filepath.Join(dir, filepath.Base(header.Name)), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, archive)
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
}
