//go:build linux

package native

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/disk"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/launch"
	"github.com/paddock-sandbox/paddock/internal/driver/native/keeper"
	"github.com/paddock-sandbox/paddock/internal/driver/native/owners"
	"github.com/paddock-sandbox/paddock/internal/hostproc"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// explainWait is how long a failing keeper is given to say why.
const explainWait = 2 * time.Second

// Users describes a guest with several users. The zero value is one with its default user alone.
type Users struct {
	// Runc is the program that starts it.
	Runc string
	// Base is from OtherUsers.
	Base layer.Owner
	// Saves is set if TryCriu has succeeded.
	Saves bool
}

// Launch is driver.Driver's Start.
func (d Driver) Launch(ctx context.Context, spec driver.Spec, users Users) (driver.Guest, error) {
	return d.launch(ctx, spec, users, false)
}

func (d Driver) launch(ctx context.Context, spec driver.Spec, users Users, trial bool) (driver.Guest, error) {
	// CRIU rules out Landlock, which alone keeps a guest from the sockets that others make in a share.
	saves := users.Saves && len(spec.Shares) == 0
	if spec.Memory != "" && !saves {
		return nil, fmt.Errorf("%w: this tier keeps none here", driver.ErrIncompatible)
	}
	awaitRelease(ctx, spec.Layers[0])
	account := spec.Image.Owner()
	g := &guest{driver: d, runDir: spec.RunDir, record: record{
		Version: recordVersion, Top: spec.Layers[0], Memory: spec.Limits.MemoryBytes, Tasks: spec.Limits.Processes, Saves: saves,
		Owners: owners.Map{
			User: layer.Owner{UID: account.UID, GID: account.GID}, Self: layer.Owner{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())},
			Many: users.Runc != "", Base: users.Base,
		},
	}}
	for i := range spec.VolumeBytes {
		if share := spec.Shares[i]; share.Writable && g.record.Owners.Many {
			g.record.Volumes = append(g.record.Volumes, disk.VolumeFiles(string(share.Source)))
		}
	}
	boot, err := g.spawnKeeper(ctx)
	if err != nil {
		return nil, err
	}
	defer boot.Close()
	defer context.AfterFunc(ctx, func() { boot.Close() })()
	if err = g.boot(ctx, boot, spec, users.Runc, trial); err == nil {
		return g.declared(), nil
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	cleanUp := context.WithoutCancel(ctx)
	if failure := errors.Join(g.keeper.Kill(cleanUp), d.Destroy(cleanUp, spec.RunDir), g.Close()); failure != nil {
		err = errors.Join(err, failure)
	}
	return nil, err
}

// spawnKeeper returns the socket on which the new keeper waits.
func (g *guest) spawnKeeper(ctx context.Context) (*net.UnixConn, error) {
	l := &launch.Launch{RunDir: g.runDir}
	defer l.CloseHanded()
	ours, theirs := l.SocketPair(unix.SOCK_SEQPACKET)
	defer launch.CloseFiles(ours)
	hostLink, guestLink := l.LinkPair()
	command := hostproc.Command{
		Args: []string{"paddock-native", keeper.RoleKeeper, g.runDir}, Log: l.LogFile(keeperLog),
		Files: []*os.File{l.Hand(theirs), l.Hand(guestLink), l.Hand(hostLink), l.Listener(controlSocket)},
	}
	if l.Err != nil {
		return nil, l.Err
	}
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, err
	}
	if g.keeper, err = g.driver.spawn(ctx, g.record.Owners, launch.Namespaces, command); err != nil {
		conn.Close()
		return nil, launch.WithHostHint(fmt.Errorf("the sandbox did not start: running paddock-native in new namespaces: %w", err))
	}
	return conn.(*net.UnixConn), nil
}

func (g *guest) boot(ctx context.Context, conn *net.UnixConn, spec driver.Spec, runc string, trial bool) error {
	g.record.Keeper = g.keeper.Identity
	if err := driver.WriteRecord(filepath.Join(g.runDir, recordFile), g.record); err != nil {
		return err
	}
	confined := make(chan error, 1)
	if spec.Confine == nil {
		confined <- nil
	} else {
		go func() { confined <- spec.Confine(g.keeper.PID) }()
	}
	p := &plan{driver: g.driver, owners: g.record.Owners}
	defer func() { launch.CloseFiles(p.trees...) }()
	config := p.config(ctx, spec)
	config.Runc, config.Trial, config.Saves = runc, trial, g.record.Saves
	if spec.Memory != "" {
		images := filepath.Join(g.runDir, imagesPrefix+"saved")
		defer os.RemoveAll(images)
		config.Restore = p.unpack(spec, images)
	}
	var err error
	if p.err == nil {
		err = sendConfig(conn, config, p.trees)
	}
	if err := cmp.Or(<-confined, p.err, ctx.Err()); err != nil {
		return err
	}
	if err == nil {
		err = g.keeper.Release()
	}
	if err == nil {
		err = g.readAnswer(conn)
	}
	if err != nil {
		return g.explainFailure(ctx, err)
	}
	return nil
}

func sendConfig(conn *net.UnixConn, config keeper.Config, trees []*os.File) error {
	for some := range slices.Chunk(trees, keeper.MaxFDs) {
		if err := send(conn, keeper.TreesMessage, some...); err != nil {
			return err
		}
	}
	data, err := json.Marshal(config)
	if err != nil {
		return err
	}
	file, err := keeper.MemoryFile(data)
	if err != nil {
		return err
	}
	defer file.Close()
	return send(conn, keeper.ConfigMessage, file)
}

func send(conn *net.UnixConn, message string, files ...*os.File) error {
	var fds []int
	for _, file := range files {
		fds = append(fds, int(file.Fd()))
	}
	_, _, err := conn.WriteMsgUnix([]byte(message), unix.UnixRights(fds...), nil)
	return err
}

// explainFailure prefers what a dying keeper said to the broken call that followed.
func (g *guest) explainFailure(ctx context.Context, err error) error {
	select {
	case <-g.keeper.Done():
		if why, ok := strings.CutPrefix(g.Reason(), driver.ErrIncompatible.Error()); ok {
			return fmt.Errorf("%w%s", driver.ErrIncompatible, why)
		}
		err = errors.New(g.Reason())
	case <-time.After(explainWait):
	case <-ctx.Done():
	}
	return launch.WithHostHint(fmt.Errorf("the sandbox did not start: %w", err))
}
