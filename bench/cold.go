//go:build linux

package main

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/minio/minio-go/v7"

	sealed "github.com/paddock-sandbox/paddock/internal/lab"
	"github.com/paddock-sandbox/paddock/internal/s3test"
)

// Random bytes, so that compression costs time and saves none.
const (
	coldMiB    = 256
	holdRandom = `python3 -c "
import os, time
held = os.urandom(256 << 20)
open('/tmp/held', 'w')
time.sleep(1e6)" >/dev/null 2>&1 &
until [ -e /tmp/held ]; do kill -0 $!; sleep .1; done`
)

func init() { register("cold", measureCold) }

// measureCold compares an encrypted archive with the S3 library's own upload and download of one file, on the same server.
func measureCold(l *lab) (results []result, err error) {
	defer func() {
		if failure := recover(); failure != nil {
			err = fmt.Errorf("%v", failure)
		}
	}()
	p, server, err := l.paddockWithBucket(sealed.New(labOwner{l}))
	if err != nil {
		return nil, err
	}
	id, err := p.createAndRun()
	sent, fetched := filepath.Join(l.dir, "sent"), filepath.Join(l.dir, "fetched")
	if err == nil {
		err = cmp.Or(p.shell(id, holdRandom), writeRandom(sent, coldMiB<<20))
	}
	if err != nil {
		return nil, err
	}
	up := result{name: fmt.Sprintf("archive %d MiB, and verify it", coldMiB), unit: "ms", peerName: "plain upload"}
	down := result{name: "wake from the archive", unit: "ms", peerName: "plain download"}
	both := result{name: "archive and wake", unit: "ms", peerName: "upload and download", maxRatio: 1.66} // 0.6 of its speed
	err = repeat(l.slowRounds(),
		func() error { return p.pause(id) },
		func() error {
			return up.peer.timed(func() error {
				_, err := server.Client.FPutObject(l.ctx, s3test.Bucket, "plain", sent, minio.PutObjectOptions{})
				return err
			})
		},
		func() error {
			return down.peer.timed(func() error {
				return server.Client.FGetObject(l.ctx, s3test.Bucket, "plain", fetched, minio.GetObjectOptions{})
			})
		},
		func() error { return os.Remove(fetched) },
		func() error {
			return up.ours.timed(func() error { _, err := p.client.Archive(l.ctx, id); return err })
		},
		func() error { return down.ours.timed(func() error { return p.runTrue(id) }) },
	)
	for i := range down.ours {
		both.ours, both.peer = append(both.ours, up.ours[i]+down.ours[i]), append(both.peer, up.peer[i]+down.peer[i])
	}
	return whole(err, up, down, both)
}

func (l *lab) paddockWithBucket(network *sealed.Lab) (*paddock, *s3test.Server, error) {
	dir, key := filepath.Join(l.dir, "s3"), filepath.Join(l.dir, "bucket.key")
	if err := cmp.Or(os.Mkdir(dir, 0o700), os.WriteFile(key, []byte(rand.Text()+rand.Text()), 0o600)); err != nil {
		return nil, nil, err
	}
	server, err := s3test.Start(l.ctx, s3test.Options{
		Dir: dir, IP: "127.0.0.1", Dial: network.Dial, Wrap: func(argv ...string) []string { return network.Wrap(0, 0, dir, argv...) },
	})
	if err != nil {
		return nil, nil, err
	}
	l.undo = append(l.undo, func() error { server.Stop(); return nil })
	p, err := l.newPaddock()
	if err == nil {
		err = p.close() // its daemon must start again inside
	}
	if err != nil {
		return nil, nil, err
	}
	start := l.commandIn(network, l.programs.paddock, "ls")
	start.Env = append(append(start.Env, server.Env()...), "PADDOCK_HOME="+p.home, "PADDOCK_POOL_MEMORY=0", "PADDOCK_BUCKET_ENCRYPTION_KEY="+key)
	_, err = output(start)
	return p, server, err
}

func writeRandom(path string, size int64) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.CopyN(file, rand.Reader, size)
	return cmp.Or(err, file.Sync(), file.Close())
}
