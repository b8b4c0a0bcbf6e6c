//go:build linux

package sandbox

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/limit"
)

func TestNoWaiterPassesAnother(t *testing.T) {
	l := newLedger(limit.Cap{Bytes: 100}, func() int64 { return 1000 }, time.Minute)
	first, large, small := l.join("first", 60), l.join("large", 60), l.join("small", 10)
	if len(first.answer) != 1 || len(large.answer)+len(small.answer) != 0 {
		t.Fatal("only the first should be let in")
	}
	l.dismiss("large", context.Canceled)
	if !errors.Is(<-large.answer, context.Canceled) || len(small.answer) != 1 {
		t.Fatal("the small one should follow once the large one has left")
	}
}

func TestNothingIsGivenOutThatTheHostLacks(t *testing.T) {
	for available, want := range map[int64]int{50: 0, 100: 1, 150: 2} {
		l := newLedger(limit.Cap{Bytes: 1000, Reserve: 20}, func() int64 { return available }, time.Minute)
		if got := len(l.join("a", 60).answer) + len(l.join("b", 60).answer); got != want {
			t.Errorf("with %d available, %d were let in", available, got)
		}
	}
}
