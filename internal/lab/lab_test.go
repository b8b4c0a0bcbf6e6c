//go:build linux

package lab

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func run(l *Lab, argv ...string) (string, error) {
	argv = l.Wrap(os.Geteuid(), os.Getegid(), "/", argv...)
	out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput()
	return string(out), err
}

func TestProgramsInsideReachOriginsByName(t *testing.T) {
	l := New(t)
	l.Point("six.example.com", Public6.Addr().Next())
	for _, host := range []string{"four.example.com", "six.example.com"} {
		origin := l.HTTPS(host, nil)
		out, err := run(l, "curl", "-sS", "--noproxy", "*", "--cacert", l.CAFile(), "-d", "body", "https://"+host+"/path")
		if err != nil || out != "hello from "+host+"\n" {
			t.Fatalf("%s: %v: %s", host, err, out)
		}
		if got := origin.Requests(); len(got) != 1 || got[0].URI != "/path" || string(got[0].Body) != "body" || !l.Asked(host) {
			t.Errorf("%s recorded %+v, and DNS %v", host, got, l.Questions())
		}
	}
}

func TestThereIsNoInterfaceToLeaveBy(t *testing.T) {
	out, err := run(New(t), "cat", "/proc/self/net/route")
	if err != nil || strings.Count(out, "\n") != 1 {
		t.Errorf("want a heading and no route, got %v:\n%s", err, out)
	}
}
