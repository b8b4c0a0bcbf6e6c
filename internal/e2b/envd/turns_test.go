//go:build linux

package envd

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestTurnsAreBoundedForEachKeyAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := turns{queues: map[string]*queue{}}
		var held []func()
		take := func(key string) bool {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			giveBack, err := all.take(ctx, key)
			if err == nil {
				held = append(held, giveBack)
			}
			return err == nil
		}
		for i := range turnsAtOnce + 1 {
			if got := take("busy"); got != (i < turnsAtOnce) {
				t.Fatalf("turn %d was given: %v", i, got)
			}
		}
		held[0]()
		if !take("other") || !take("busy") {
			t.Error("a free turn was refused")
		}
		for _, giveBack := range held[1:] {
			giveBack()
		}
		if len(all.queues) != 0 {
			t.Errorf("%d queues are left", len(all.queues))
		}
	})
}
