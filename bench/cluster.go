//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/paddock-sandbox/paddock/client"
	sealed "github.com/paddock-sandbox/paddock/internal/lab"
	"github.com/paddock-sandbox/paddock/internal/pgtest"
	"github.com/paddock-sandbox/paddock/internal/s3test"
)

// A pool hit takes as long on any image, and this one crosses the bucket in a moment.
const makeSmallRoot = `mkdir -p root/bin && cp /bin/busybox root/bin
for name in $(busybox --list); do [ -e root/bin/$name ] || ln -s busybox root/bin/$name; done
printf '#!/bin/sh\nexec /bin/sh "$@"\n' >root/bin/bash && chmod +x root/bin/bash
tar -C root -cf root.tar . && head -c 32 /dev/urandom | base64 >secret`

func init() { register("cluster", measureCluster) }

// measureCluster compares a replica, a node and PostgreSQL, all on this machine, with one host.
func measureCluster(l *lab) ([]result, error) {
	network := sealed.Start(noTest{})
	l.undo = append(l.undo, func() error { network.Close(); return nil })
	settings, err := l.clusterServices(network)
	if err != nil {
		return nil, err
	}
	host, hostErr := l.member(network, "host", poolOn, "PADDOCK_LISTEN=7001")
	node, nodeErr := l.member(network, "node", append(settings, poolOn, "PADDOCK_ROLE=node", "PADDOCK_LISTEN=7002")...)
	replica, replicaErr := l.member(network, "replica", append(settings, "PADDOCK_ROLE=replica")...)
	if err := errors.Join(hostErr, nodeErr, replicaErr); err != nil {
		return nil, err
	}
	err = repeat(1, host.installSDK, host.serve, node.serve, replica.serve,
		host.importSmall, host.startNode, host.step("create", nil),
		replica.importSmall, replica.startNode, replica.step("create", nil))
	if err != nil {
		return nil, err
	}
	r := result{name: "SDK create and a command, through a cluster", unit: "ms", peerName: "one host", maxRatio: 1.5}
	before := host.poolHits() + node.poolHits()
	err = repeat(l.rounds,
		host.step("kill", nil), replica.step("kill", nil), host.awaitPool, node.awaitPool,
		func() error { time.Sleep(quietTime); return nil }, host.step("create", &r.peer), host.awaitPool,
		func() error { time.Sleep(quietTime); return nil }, replica.step("create", &r.ours),
	)
	if hits := host.poolHits() + node.poolHits() - before; err == nil && hits != 2*int64(l.rounds) {
		err = fmt.Errorf("only %d of %d creates were hits", hits, 2*l.rounds)
	}
	return whole(err, r)
}

// clusterServices returns the settings that all members share. PostgreSQL flushes each commit, as it does by default.
func (l *lab) clusterServices(network *sealed.Lab) ([]string, error) {
	dir := filepath.Join(l.dir, "s3")
	if err := errors.Join(os.Mkdir(dir, 0o700), l.do("sh", "-ec", makeSmallRoot)); err != nil {
		return nil, err
	}
	bucket, err := s3test.Start(l.ctx, s3test.Options{
		Dir: dir, IP: "127.0.0.1", Dial: network.Dial,
		Wrap: func(argv ...string) []string { return network.Wrap(os.Geteuid(), os.Getegid(), dir, argv...) },
	})
	if err != nil {
		return nil, err
	}
	l.undo = append(l.undo, func() error { bucket.Stop(); return nil })
	postgres, err := l.newPostgres()
	if err != nil {
		return nil, err
	}
	settings := append(bucket.Env(), "PADDOCK_DATABASE="+postgres.URL("postgres"),
		"PADDOCK_CLUSTER_SECRET="+filepath.Join(l.dir, "secret"), "PADDOCK_URL=http://127.0.0.1:7233")
	return settings[:len(settings):len(settings)], nil
}

func (l *lab) newPostgres() (*pgtest.Server, error) {
	server, err := pgtest.Start()
	if err == nil {
		l.undo = append(l.undo, func() error { server.Close(); return nil })
	}
	return server, err
}

// member is an installation that has not run yet.
func (l *lab) member(network *sealed.Lab, name string, settings ...string) (s *sdk, err error) {
	s = &sdk{network: network, paddock: &paddock{lab: l, home: filepath.Join(l.dir, name), settings: settings}}
	s.client, err = client.New(client.WithHome(s.home), client.WithoutStart())
	return s, err
}

func (s *sdk) importSmall() error {
	_, err := s.cli("image", "import", "root.tar", "-t", "base")
	return err
}
