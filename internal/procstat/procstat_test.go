package procstat

import (
	"os"
	"testing"
	"time"
)

const afterName = " S 7 8 9 0 -1 4194304 1 2 3 4 10 20 300 400 20 0 2 0 123456 1000000 5 0 0\n"

func TestParse(t *testing.T) {
	got, err := Parse([]byte("42 (a) Z 1 (b)" + afterName))
	want := Stat{
		PID: 42, Parent: 7, Session: 9, Name: "a) Z 1 (b", State: 'S', Threads: 2, StartTick: 123456,
		OwnTime: 300 * time.Millisecond, ReapedTime: 7 * time.Second, ResidentBytes: 5 * int64(os.Getpagesize()),
	}
	if err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, text := range []string{"", "42 (a) S 1", "42 )(" + afterName, afterName} {
		if _, err := Parse([]byte(text)); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}

func TestAZombieWithThreadsHasNotEnded(t *testing.T) {
	for stat, want := range map[Stat]bool{{State: 'Z', Threads: 1}: true, {State: 'Z', Threads: 2}: false, {State: 'S', Threads: 1}: false} {
		if stat.Ended() != want {
			t.Errorf("%+v: want %v", stat, want)
		}
	}
}

func FuzzNameChangesNoOtherField(f *testing.F) {
	f.Add(") Z 1 1 1\n(")
	f.Fuzz(func(t *testing.T, name string) {
		_, _ = Parse([]byte(name))
		if got, err := Parse([]byte("42 (" + name + ")" + afterName)); err != nil || got.Name != name || got.State != 'S' || got.StartTick != 123456 {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}
