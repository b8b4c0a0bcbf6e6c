//go:build linux

package e2b

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"math"
	"net/http"
	"os"
	"path"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/disk"
	"github.com/paddock-sandbox/paddock/internal/saved"
)

// attributes are what a request sets on an entry.
type attributes struct {
	UID  *int64 `json:"uid"`
	GID  *int64 `json:"gid"`
	Mode *int64 `json:"mode"`
}

func (a attributes) check() error {
	for _, id := range []*int64{a.UID, a.GID} {
		if id != nil && *id != api.DefaultUID {
			return notImplemented("a uid or gid other than 1000 in a volume").WithHint("Its files belong to the default user of each sandbox that mounts it.")
		}
	}
	if a.Mode != nil && (*a.Mode < 0 || *a.Mode > int64(fs.ModePerm)) {
		return api.Errorf(api.Invalid, "a mode in a volume is from 0 to 0o777")
	}
	return nil
}

// making reads the parameters of a new entry. With force, it makes the entry's parents.
func (c content) making(usual fs.FileMode) (mode fs.FileMode, force bool, err error) {
	given := attributes{
		UID: new(c.number("uid", api.DefaultUID, math.MaxUint32)), GID: new(c.number("gid", api.DefaultUID, math.MaxUint32)),
		Mode: new(c.number("mode", int64(usual), math.MaxUint32)),
	}
	force = c.oneOf("force", "true", "false") == "true"
	return fs.FileMode(*given.Mode), force, cmp.Or(c.err, given.check())
}

// chmod keeps the rights that the daemon and the file servers need, as a guest's chmod does.
func (c content) chmod(name string, mode fs.FileMode) error {
	info, err := c.root.Stat(name)
	if err != nil {
		return err
	}
	if info.IsDir() {
		mode |= 0o700
	}
	// Through a descriptor, since a guest may put a link in the name's place meanwhile.
	file, err := c.root.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Chmod(mode | 0o400)
}

func (c content) full() error {
	return api.Errorf(api.Exhausted, "the volume is full: it holds %d MiB", c.capacity/mebibyte).WithHint("Remove some of its files.")
}

// admit charges for an entry, and with force for each folder that may be made above it. The caller closes the account.
func (c content) admit(force bool) (*disk.VolumeAccount, error) {
	entries := int64(1)
	if force {
		entries += int64(strings.Count(c.name, "/"))
	}
	account, err := disk.OpenVolumeAccount(c.dir, c.capacity)
	if err == nil && !account.Charge(entries*disk.BlockSize) {
		account.Close()
		return nil, c.full()
	}
	return account, err
}

func (c content) makeDir(w http.ResponseWriter, _ *http.Request) error {
	mode, force, err := c.making(0o755)
	if err != nil {
		return err
	}
	account, err := c.admit(force)
	if err != nil {
		return err
	}
	defer account.Close()
	mkdir := c.root.Mkdir
	if force {
		mkdir = c.root.MkdirAll
	}
	if err := mkdir(c.name, 0o755); err != nil {
		return err
	}
	if err := c.chmod(c.name, mode); err != nil {
		return err
	}
	return c.answer(w, http.StatusCreated)
}

// write gives the file its name only once it is whole. Without force, it replaces nothing.
func (c content) write(w http.ResponseWriter, r *http.Request) error {
	mode, force, err := c.making(0o644)
	if err != nil {
		return err
	}
	account, err := c.admit(force)
	if err != nil {
		return err
	}
	defer account.Close()
	publish := c.root.Link
	if force {
		if err := c.root.MkdirAll(path.Dir(c.name), 0o755); err != nil {
			return err
		}
		publish = c.root.Rename
	}
	draft := path.Join(path.Dir(c.name), ".upload-"+saved.NewID())
	file, err := c.root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(chargedWriter{file, account, c.full()}, r.Body)
	if err = errors.Join(err, file.Chmod(mode|0o400), file.Sync(), file.Close()); err == nil {
		err = publish(draft, c.name)
	}
	_ = c.root.Remove(draft) // a rename has taken it
	if err != nil {
		return err
	}
	return c.answer(w, http.StatusCreated)
}

type chargedWriter struct {
	io.Writer
	account *disk.VolumeAccount
	full    error
}

func (w chargedWriter) Write(data []byte) (int, error) {
	if !w.account.Charge(int64(len(data))) {
		return 0, w.full
	}
	return w.Writer.Write(data)
}

func (c content) update(w http.ResponseWriter, r *http.Request) error {
	var request attributes
	if err := readJSON(w, r, &request); cmp.Or(err, request.check()) != nil {
		return cmp.Or(err, request.check())
	}
	if request.Mode != nil {
		if err := c.chmod(c.name, fs.FileMode(*request.Mode)); err != nil {
			return err
		}
	}
	return c.answer(w, http.StatusOK)
}

func (c content) remove(w http.ResponseWriter, _ *http.Request) error {
	if c.name == "." {
		return api.Errorf(api.Invalid, "a volume's top folder cannot be removed").WithHint("Destroy the volume.")
	}
	if _, err := c.root.Lstat(c.name); err != nil {
		return err
	}
	return noContent(w, c.root.RemoveAll(c.name))
}
