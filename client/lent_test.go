package client

import (
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

func TestAHostCannotNameAFolderThatItWasNotSent(t *testing.T) {
	home := t.TempDir()
	open := func(options ...Option) *Client {
		c, err := New(append(options, WithHome(home))...)
		if err != nil {
			t.Fatal(err)
		}
		return c
	}
	local, given, other := open(), open(WithHost(Host{URL: "ssh://given.test"})), open(WithHost(Host{URL: "ssh://other.test"}))
	sent := api.Workspace{Folder: "/src/app", Exclude: []string{"private/"}}
	if err := given.Lend(&sent); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		host        *Client
		named       api.Workspace
		apply, sync bool
	}{
		"what was sent":  {given, api.Workspace{Folder: sent.Folder, Include: []string{}, Exclude: sent.Exclude, Base: "new"}, true, true},
		"more included":  {given, api.Workspace{Folder: sent.Folder, Include: []string{".env"}, Exclude: sent.Exclude}, true, false},
		"less excluded":  {given, api.Workspace{Folder: sent.Folder}, true, false},
		"the one above":  {given, api.Workspace{Folder: "/src", Exclude: sent.Exclude}, false, false},
		"another host":   {other, sent, false, false},
		"the local host": {local, api.Workspace{Folder: "/src"}, true, true},
	} {
		if apply, sync := c.host.CheckApply(&c.named), c.host.CheckSync(&c.named); (apply == nil) != c.apply || (sync == nil) != c.sync {
			t.Errorf("%s: apply: %v; sync: %v", name, apply, sync)
		}
	}
}
