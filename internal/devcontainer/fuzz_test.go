package devcontainer

import (
	"reflect"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

func FuzzParse(f *testing.F) {
	f.Add(`{"image": "a", /* b */ "remoteEnv": {"A": "${localEnv:A:b}$${containerEnv:PATH}", "B": null}, "mounts": ["x"],}`)
	f.Add(`{"build": {"dockerfile": "D", "args": {"A": "${devcontainerId}"}}, "postCreateCommand": {"a": "b", "c": ["d"]}} // end`)
	f.Fuzz(func(t *testing.T, text string) {
		spec, err := Parse("file", text, Local{})
		if err != nil {
			if !api.IsKind(err, api.Invalid) && !api.IsKind(err, api.Unsupported) {
				t.Fatalf("got %v", err)
			}
			return
		}
		again, err := Parse("file", "// a comment\n"+text, Local{})
		if (spec.Image == "") == (spec.Dockerfile == "") || !reflect.DeepEqual(again, spec) {
			t.Fatalf("%+v, after a comment, is %+v: %v", spec, again, err)
		}
	})
}
