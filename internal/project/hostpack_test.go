//go:build linux

package project_test

import (
	"strings"
	"testing"
)

func TestTheHostsPackServesOnlyIfAllOfItBelongs(t *testing.T) {
	// Stored without compression, the host's pack is like none that Paddock would write.
	const repack = "git -c pack.compression=0 repack -qadF; "
	for name, test := range map[string]struct {
		script string
		taken  bool
	}{
		"all":            {firstCommit + repack, true},
		"sha256":         {"git init -q --object-format=sha256; " + firstCommit + repack, true},
		"later commits":  {firstCommit + repack + "echo more >a; git commit -qam more", true},
		"dropped commit": {firstCommit + "echo CANARY >a; git commit -qam oops; " + repack + "git reset -q --hard HEAD~", false},
		"stash":          {firstCommit + "echo CANARY >a; git stash -q; " + repack, false},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, test.script)
			pack := l.host("ls .git/objects/pack | grep 'pack$'")
			for range 2 {
				c := l.upload()
				want(t, "taken", strings.Contains(c.guest("ls .git/objects/pack"), pack), test.taken)
				want(t, "canary", c.holds("CANARY"), false)
				want(t, "git", c.guest("git status --short; git fsck; git log --format=%H"), l.host("git log --format=%H"))
			}
		})
	}
}
