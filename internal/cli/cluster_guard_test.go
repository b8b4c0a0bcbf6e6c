package cli

import (
	"context"
	"path/filepath"
	"testing"
)

func TestAnEvictedGuardEndsWellWhereNoNodeHasRun(t *testing.T) {
	evicted, evict := context.WithCancel(t.Context())
	evict()
	root := commandTree(&app{})
	root.SetArgs([]string{"cluster", "guard", filepath.Join(t.TempDir(), "state")})
	if err := root.ExecuteContext(evicted); err != nil {
		t.Error(err)
	}
}
