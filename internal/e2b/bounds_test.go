//go:build linux

package e2b

import (
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/disk"
	"github.com/paddock-sandbox/paddock/internal/image/imagetest"
	volumes "github.com/paddock-sandbox/paddock/internal/volume"
)

func emptyVolume(t *testing.T, capacity int64) content {
	store, err := volumes.Open(t.TempDir())
	imagetest.Must(t, err)
	_, err = store.Create(api.CreateVolumeRequest{Name: "one"})
	imagetest.Must(t, err)
	c := content{query: &query{}, capacity: capacity}
	c.dir, _, err = store.Locate("one")
	imagetest.Must(t, err)
	root, err := os.OpenRoot(disk.VolumeFiles(c.dir))
	imagetest.Must(t, err)
	t.Cleanup(func() { root.Close() })
	c.root = root
	return c
}

func TestAVolumesListingIsBoundedInBytes(t *testing.T) {
	c := emptyVolume(t, 0)
	imagetest.Must(t, c.root.Symlink(strings.Repeat("x", 4000), "link"))
	nearlyFull := &listing{bytes: maxListedBytes - 6000}
	imagetest.Must(t, c.walk(nearlyFull, ".", 1))
	if err := c.walk(nearlyFull, ".", 1); !api.IsKind(err, api.Invalid) {
		t.Errorf("the listing gave %v", err)
	}
}

func TestParentsCountAgainstAVolumesSize(t *testing.T) {
	c := emptyVolume(t, 50*disk.BlockSize)
	c.values = map[string][]string{"force": {"true"}}
	for depth, fits := range map[int]bool{5: true, 100: false} {
		c.name = strings.Repeat("d/", depth) + "last"
		if err := c.makeDir(httptest.NewRecorder(), nil); fits && err != nil || !fits && !api.IsKind(err, api.Exhausted) {
			t.Errorf("%d folders gave %v", depth, err)
		}
	}
}

func TestSmallUploadsAreCountedAsLarger(t *testing.T) {
	s, dir := &Server{}, t.TempDir()
	for i, length := range []int64{0, 0, maxUploadBytes - leastUploadBytes} {
		file, err := s.beginUpload(dir, length)
		if err == nil {
			file.Close()
		}
		if (i == 2) != api.IsKind(err, api.Exhausted) {
			t.Errorf("upload %d gave %v", i+1, err)
		}
	}
}

func TestRefusalsCannotFillABuildsLog(t *testing.T) {
	var log buildLog
	log.take(api.BuildEvent{Blocked: make([]api.NetBlocked, maxBuildOutput/entryCost)})
	if last := log.entries[len(log.entries)-1].Message; len(log.entries) >= maxBuildOutput/entryCost || !strings.Contains(last, "left out") {
		t.Errorf("the log has %d entries, and ends with %q", len(log.entries), last)
	}
}
