//go:build linux

package guest

import (
	"slices"
	"testing"
)

func FuzzAccount(f *testing.F) {
	f.Add("app:staff", "root:x:0:0::/root:/bin/sh\napp:x:7:8::/app:\n", "staff:x:9:app,other\n")
	f.Add("4294967295:7", "+::::::\n", ":::\n")
	f.Fuzz(func(t *testing.T, spec, passwd, group string) {
		// To the kernel, this id means "leave it as it is", which is root's.
		found, err := findAccount(spec, passwd, group)
		if err == nil && slices.Contains(append(found.groups, found.uid, found.gid), 1<<32-1) {
			t.Fatalf("got %+v", found)
		}
	})
}
