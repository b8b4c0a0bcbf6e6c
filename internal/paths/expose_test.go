package paths

import (
	"os"
	"path/filepath"
	"testing"
)

func TestNoShareExposesOwnState(t *testing.T) {
	root := Real(t.TempDir())
	at := func(name string) string { return filepath.Join(root, name) }
	for _, dir := range []string{"home", "middle", "big/paddock/sandboxes", "big/other", "dotfiles"} {
		if err := os.MkdirAll(at(dir), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for link, target := range map[string]string{"home/.local": "middle", "middle/share": "big", "home/.config": "dotfiles"} {
		if err := os.Symlink(at(target), at(link)); err != nil {
			t.Fatal(err)
		}
	}
	// The settings' folder is yet to be made.
	dirs := Dirs{Data: at("home/.local/share/paddock"), Config: at("home/.config/paddock")}
	for shared, refused := range map[string]bool{
		".": true, "home": true, "middle": true, "big": true, "big/paddock/sandboxes": true, "dotfiles": true,
		"big/other": false, "big/paddock2": false, "home/project": false,
	} {
		if err := dirs.CheckShare(at(shared)); (err != nil) != refused {
			t.Errorf("sharing %s: %v", shared, err)
		}
	}
}
