//go:build linux

package workspace

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

// baseRepositoriesName repeats a manifest's repositories, which are asked for
// more often than its entries and are much quicker to read.
const baseRepositoriesName = "repositories.json"

// baseUpload is a base that is being made in the scratch folder.
type baseUpload struct {
	id, dir  string
	manifest *api.Manifest
	missing  []int
	expiry   *time.Timer
}

func projectKey(folder api.Text) string {
	sum := sha256.Sum256([]byte(folder))
	return hex.EncodeToString(sum[:8])
}

// borrowLatest returns a project's newest sound base, or "", and keeps it until giveBack.
func (b *Bases) borrowLatest(folder api.Text) (id string, giveBack func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	prefix := projectKey(folder) + "-"
	for _, id := range b.newestFirst() {
		if base := b.bases[id]; strings.HasPrefix(id, prefix) && !base.suspect {
			base.readers++
			return id, func() {
				b.mu.Lock()
				defer b.mu.Unlock()
				base.readers--
			}
		}
	}
	return "", func() {}
}

// LatestRepositories describes the repositories in a project's newest base, if it has one.
func (b *Bases) LatestRepositories(folder api.Text) []api.Repository {
	id, giveBack := b.borrowLatest(folder)
	defer giveBack()
	var repositories []api.Repository
	if id == "" || readBaseJSON(b.path("ready", id, baseRepositoriesName), &repositories) != nil {
		return nil // it costs the client only a new pack
	}
	return repositories
}

// Renew counts a project's newest base as just uploaded, if it has the digest.
func (b *Bases) Renew(request api.RenewBaseRequest) (string, error) {
	id, giveBack := b.borrowLatest(request.Folder)
	defer giveBack()
	if id != "" && request.Digest != "" {
		if stored, err := os.ReadFile(b.path("ready", id, baseDigestName)); err == nil && string(stored) == request.Digest {
			return id, b.renew(id)
		}
	}
	return "", api.Errorf(api.NotFound, "the latest upload of %q is not this one", request.Folder).WithHint("Upload the folder.")
}

// Begin starts a base, with what it can take from the project's previous one.
// If files are missing, Complete must follow. Begin takes over the manifest.
func (b *Bases) Begin(manifest *api.Manifest) (api.BaseUpload, error) {
	return b.begin(manifest, nil)
}

// BeginLocal is Begin for a client on this machine. It also copies what it can
// straight from the project's folder.
func (b *Bases) BeginLocal(manifest *api.Manifest) (api.BaseUpload, error) {
	local := openLocalFolder(manifest.Folder)
	defer local.close()
	return b.begin(manifest, local)
}

func (b *Bases) begin(manifest *api.Manifest, local *localFolder) (api.BaseUpload, error) {
	if err := admitManifest(manifest); err != nil {
		return api.BaseUpload{}, err
	}
	previousID, giveBack := b.borrowLatest(manifest.Folder)
	defer giveBack()
	previous, err := b.Manifest(previousID)
	if err != nil {
		previous = &api.Manifest{} // then everything is sent
	} else if sameBase(manifest, previous) {
		return api.BaseUpload{ID: previousID}, b.renew(previousID)
	}
	id := projectKey(manifest.Folder) + "-" + strings.ToLower(rand.Text()[:16])
	u := &baseUpload{id: id, dir: b.path("scratch", id), manifest: manifest}
	if err := u.layOut(previous, b.path("ready", previousID, baseTreeName), local); err != nil {
		return api.BaseUpload{}, u.abandon(err)
	}
	if len(u.missing) == 0 {
		return api.BaseUpload{ID: id}, b.publish(u)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.uploads[id] = u
	u.expiry = time.AfterFunc(uploadGrace, func() {
		if b.takeUpload(id) != nil {
			_ = os.RemoveAll(u.dir)
		}
	})
	return api.BaseUpload{ID: id, Missing: u.missing}, nil
}

// sameBase disregards the times of folders, which change with every file that
// comes and goes, even one that is left out.
func sameBase(x, y *api.Manifest) bool {
	sameEntry := func(e, f api.ManifestEntry) bool {
		if e.Type == api.EntryDir {
			e.MTimeNS = f.MTimeNS
		}
		return e == f && (e.Type != api.EntryFile || e.Stamp != "")
	}
	return x.Folder == y.Folder && x.IgnoreRules == y.IgnoreRules &&
		slices.Equal(x.Dependencies, y.Dependencies) && slices.Equal(x.LeftOut, y.LeftOut) &&
		slices.EqualFunc(x.Entries, y.Entries, sameEntry) && reflect.DeepEqual(x.Repositories, y.Repositories)
}

// renew counts a base as just uploaded.
func (b *Bases) renew(id string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	base := b.bases[id]
	base.uploaded = time.Now()
	base.awaited++
	return os.Chtimes(b.path("ready", id), base.uploaded, base.uploaded)
}

func (b *Bases) takeUpload(id string) *baseUpload {
	b.mu.Lock()
	defer b.mu.Unlock()
	u := b.uploads[id]
	if u != nil {
		u.expiry.Stop()
		delete(b.uploads, id)
	}
	return u
}

// Complete reads the missing files, framed as api.ContentEnd describes, and
// publishes the base. After a failure the upload is gone.
func (b *Bases) Complete(id string, content io.Reader) error {
	u := b.takeUpload(id)
	if u == nil {
		return noSuchBase(id)
	}
	if err := u.receive(content); err != nil {
		return u.abandon(err)
	}
	return b.publish(u)
}

func (b *Bases) publish(u *baseUpload) error {
	now := time.Now()
	err := errors.Join(
		u.setFolderTimes(),
		writeBaseJSON(filepath.Join(u.dir, baseManifestName), u.manifest),
		writeBaseJSON(filepath.Join(u.dir, baseRepositoriesName), u.manifest.Repositories),
		os.WriteFile(filepath.Join(u.dir, baseDigestName), []byte(u.manifest.Digest), 0o600),
		os.WriteFile(filepath.Join(u.dir, unsyncedName), bootID(), 0o600),
		os.Chtimes(u.dir, now, now),
	)
	if err == nil {
		err = os.Rename(u.dir, b.path("ready", u.id))
	}
	if err != nil {
		return u.abandon(err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.bases[u.id] = &storedBase{uploaded: now, owners: map[string]bool{}, awaited: 1}
	b.syncSoon(u.id)
	return nil
}

// abandon deletes the upload, and explains the cause.
func (u *baseUpload) abandon(cause error) error {
	_ = os.RemoveAll(u.dir) // what stays goes at the next start
	if errors.Is(cause, syscall.ENOSPC) || errors.Is(cause, syscall.EDQUOT) {
		return api.Errorf(api.Exhausted, "the copy does not fit on Paddock's disk: %w", cause).
			WithHint("Free some space, leave large folders out with --exclude, or use --mount.")
	}
	return cause
}
