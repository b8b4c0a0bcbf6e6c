//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

func init() { register("rebuild", measureRebuild) }

// benchDockerfile has no sleep and no download, either of which would flatter the cache.
const benchDockerfile = `FROM scratch AS tools
COPY busybox /bin/
RUN ["/bin/busybox", "--install", "-s", "/bin"]
FROM tools AS make
WORKDIR /src
COPY src .
RUN mkdir /out && for f in *; do gzip < $f > /out/$f.gz; done
FROM tools
COPY --from=make /out /srv
RUN sha256sum /srv/* > /sums
`

func measureRebuild(l *lab) ([]result, error) {
	p, err := l.newPaddock()
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(l.dir, "context")
	err = errors.Join(os.MkdirAll(dir+"/src", 0o755), l.do("cp", "/bin/busybox", dir), os.WriteFile(dir+"/Dockerfile", []byte(benchDockerfile), 0o600))
	for i := 0; err == nil && i < 200; i++ {
		err = os.WriteFile(fmt.Sprint(dir, "/src/", i), []byte(strings.Repeat(fmt.Sprintln("line", i), 2000)), 0o600)
	}
	if err != nil {
		return nil, err
	}
	cli := func(args ...string) func() error {
		return func() error {
			_, err := p.cli(args...)
			return err
		}
	}
	build := cli("image", "build", "-t", "app", dir)
	rebuild := result{name: "unchanged rebuild", unit: "ms", peerName: "first build", maxRatio: 0.1}
	err = repeat(l.imageRounds(),
		cli("prune"),
		func() error { return rebuild.peer.timed(build) },
		func() error { return rebuild.ours.timed(build) },
		cli("image", "rm", "app"),
	)
	return whole(err, rebuild)
}
