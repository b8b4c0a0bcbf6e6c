//go:build linux

package build

import (
	"archive/tar"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

func FuzzDockerfile(f *testing.F) {
	f.Add("ARG A=base B=${A//a/b}\nFROM $A AS one\nRUN --mount=type=cache,target=/c <<END\necho $B\nEND\nFROM one\nCOPY --from=0 --chmod=u+x a /b\n")
	f.Add("# escape=`\nFROM --platform=$BUILDPLATFORM scratch\nENV A=b `\n C=d\nADD [\"a\", \"b\"]\nHEALTHCHECK NONE\nONBUILD RUN a\nEXPOSE 80\nSHELL [\"sh\"]\n")
	f.Fuzz(func(t *testing.T, text string) {
		p, err := load(Request{BuildRequest: api.BuildRequest{File: "Dockerfile", Dockerfile: api.Text(text)}})
		if err != nil && (api.IsKind(err, api.Internal) || !strings.HasPrefix(err.Error(), "Dockerfile")) {
			t.Fatalf("the error should be the file's, and name it: %v", err)
		}
		if err == nil && (p.target == nil || p.expanded > maxExpandedBytes) {
			t.Fatalf("got %+v", p)
		}
	})
}

func FuzzMode(f *testing.F) {
	f.Add("4755")
	f.Add("u=rwX,go=u-w,+t")
	f.Fuzz(func(t *testing.T, text string) {
		header := tar.Header{Mode: 0o644}
		if change, _ := parseMode(text); change != nil {
			change(&header)
		}
		if header.Mode&^0o7777 != 0 {
			t.Fatalf("%q gives the mode %o", text, header.Mode)
		}
	})
}
