//go:build linux

package build

import (
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image/imagetest"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/volume"
)

func TestPruneKeepsAUsersOwnVolumes(t *testing.T) {
	volumes, err := volume.Open(t.TempDir())
	imagetest.Must(t, err)
	for _, name := range []string{"build-cache-npm", "build-cache-0123456789abcdef"} {
		_, err := volumes.Create(api.CreateVolumeRequest{Name: name})
		imagetest.Must(t, err)
	}
	imagetest.Must(t, (&Builder{sandboxes: &sandbox.Manager{Volumes: volumes}}).Prune(&api.PruneResult{}))
	if left, err := volumes.List(); err != nil || len(left) != 1 || left[0].Name != "build-cache-npm" {
		t.Fatalf("left: %v, %v", left, err)
	}
}
