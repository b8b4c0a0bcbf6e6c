//go:build linux

package main

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
)

func init() {
	register("import", measureImport)
	register("image-size", measureImageSize)
}

// imageRounds is few, since each writes hundreds of megabytes.
func (l *lab) imageRounds() int { return min(l.slowRounds(), 3) }

// writeRoot writes a tar of busybox and about that many megabytes, in files of 40 KB on average.
func (l *lab) writeRoot(megabytes int) (string, error) {
	path := filepath.Join(l.dir, fmt.Sprintf("root-%d.tar", megabytes))
	busybox, err := os.ReadFile("/bin/busybox")
	if err != nil {
		return "", err
	}
	file, err := os.Create(path)
	if err != nil {
		return "", err
	}
	buffered := bufio.NewWriterSize(file, 1<<20)
	out, content := tar.NewWriter(buffered), rand.NewChaCha8([32]byte{})
	if err = out.WriteHeader(&tar.Header{Name: "bin/true", Mode: 0o755, Size: int64(len(busybox))}); err == nil {
		_, err = out.Write(busybox)
	}
	for i, left := 0, int64(megabytes)*1e6-int64(len(busybox)); err == nil && left > 0; i++ {
		size := int64(500 + i%8*1000)
		if i%50 == 0 {
			size = 1_800_000
		}
		if err = out.WriteHeader(&tar.Header{Name: fmt.Sprintf("usr/%d/%d/%d", i/400, i/20, i), Mode: 0o644, Size: size}); err == nil {
			_, err = io.CopyN(out, content, size)
		}
		left -= size
	}
	return path, errors.Join(err, out.Close(), buffered.Flush(), file.Sync(), file.Close())
}

func measureImport(l *lab) ([]result, error) {
	archive, err := l.writeRoot(300)
	if err != nil {
		return nil, err
	}
	p, err := l.newPaddock()
	if err != nil {
		return nil, err
	}
	plain := result{name: "import of a 300 MB image", unit: "ms", peerName: "tar -x", maxRatio: 1.5}
	synced := result{name: plain.name, unit: "ms", peerName: "tar -x, and sync"}
	out := filepath.Join(l.dir, "out")
	err = repeat(l.imageRounds(),
		func() error { return errors.Join(os.Mkdir(out, 0o700), l.do("sync", "-f", l.dir)) },
		func() error { return plain.ours.timed(func() error { return p.importRoot(archive, "big") }) },
		func() error {
			return synced.peer.timed(func() error {
				return errors.Join(plain.peer.timed(func() error { return l.do("tar", "-xf", archive, "-C", out) }), l.do("sync", "-f", out))
			})
		},
		func() error { return errors.Join(p.client.RemoveImage(l.ctx, "big"), os.RemoveAll(out)) },
	)
	synced.ours = plain.ours
	return whole(err, plain, synced)
}

func (p *paddock) importRoot(archive, name string) error {
	_, err := p.cli("image", "import", archive, "-t", name)
	return err
}

// measureImageSize sets a 3 GB image beside one of 10 MB. Neither is imported in the timed part.
func measureImageSize(l *lab) ([]result, error) {
	p, err := l.newPaddock()
	if err != nil {
		return nil, err
	}
	daemon, err := p.client.DaemonStatus(l.ctx)
	if err != nil {
		return nil, err
	}
	const small = "10 MB image"
	create := result{name: "create from a 3 GB image", unit: "ms", peerName: small, maxRatio: 1.2}
	disk := result{name: "disk of a sandbox on it", unit: "KiB", peerName: small, maxRatio: 1.2}
	memory := result{name: "daemon's peak memory after its import", unit: "MiB", peerName: small, maxRatio: 1.5}
	for _, megabytes := range []int{10, 3000} {
		archive, err := l.writeRoot(megabytes)
		if err == nil {
			err = errors.Join(p.importRoot(archive, fmt.Sprint("size-", megabytes)), os.Remove(archive))
		}
		if err != nil {
			return nil, err
		}
		memory.peer, memory.ours = memory.ours, samples{procFields(daemon.PID, "status")["VmHWM"] / 1024}
	}
	err = repeat(min(l.rounds, 10),
		func() error { return p.createFrom("size-3000", &create.ours, &disk.ours) },
		func() error { return p.createFrom("size-10", &create.peer, &disk.peer) },
	)
	return whole(err, create, disk, memory)
}

func (p *paddock) createFrom(image string, times, sizes *samples) error {
	var sandbox *api.Sandbox
	if err := times.timed(func() (err error) {
		if sandbox, err = p.client.Create(p.ctx, api.CreateRequest{Image: image}); err == nil {
			err = p.runTrue(sandbox.ID)
		}
		return err
	}); err != nil {
		return err
	}
	used, err := output(p.command("du", "-sk", filepath.Join(p.home, "sandboxes", sandbox.ID)))
	if err != nil {
		return err
	}
	kibibytes, err := strconv.ParseFloat(strings.Fields(used)[0], 64)
	*sizes = append(*sizes, kibibytes)
	return errors.Join(err, p.client.Remove(p.ctx, sandbox.ID, true))
}
