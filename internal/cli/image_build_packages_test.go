package cli

import (
	"slices"
	"testing"
)

func TestPackagesSplitAtSpacesAndCommas(t *testing.T) {
	got := splitPackages(" jq,curl, @scope/a@1 a[b,c]>=1,<2,d ")
	if want := []string{"jq", "curl", "@scope/a@1", "a[b,c]>=1,<2", "d"}; !slices.Equal(got, want) {
		t.Fatalf("got %q", got)
	}
}
