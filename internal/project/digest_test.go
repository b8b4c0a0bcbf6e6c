package project

import (
	"reflect"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

// A field that is added to an entry fails here until the digest covers it.
func TestTheDigestCoversAllOfAManifest(t *testing.T) {
	of := func(entry api.ManifestEntry) string { return digest(api.Manifest{Entries: []api.ManifestEntry{entry}}) }
	file := api.ManifestEntry{Path: "a", Type: api.EntryFile, Stamp: "1"}
	for i := range reflect.TypeOf(file).NumField() {
		other := file
		switch field := reflect.ValueOf(&other).Elem().Field(i); {
		case field.CanInt():
			field.SetInt(1)
		case field.CanUint():
			field.SetUint(1)
		case field.Kind() == reflect.Bool:
			field.SetBool(true)
		default:
			field.SetString("other")
		}
		if of(other) == of(file) {
			t.Errorf("%+v has the digest of %+v", other, file)
		}
	}
	if digest(api.Manifest{}) == digest(api.Manifest{IgnoreRules: "x"}) {
		t.Error("the digest covers only the entries")
	}
	if of(api.ManifestEntry{Type: api.EntryDir}) != of(api.ManifestEntry{Type: api.EntryDir, MTimeNS: 1}) {
		t.Error("a folder's time counts")
	}
	if got := of(api.ManifestEntry{Type: api.EntryFile}); got != "" {
		t.Errorf("a file with no stamp gave %q", got)
	}
}
