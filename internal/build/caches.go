//go:build linux

package build

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"

	"github.com/paddock-sandbox/paddock/api"
)

// cachePrefix begins the name of each volume that holds a cache mount.
const cachePrefix = "build-cache-"

// cacheName tells those from a user's own volumes, such as build-cache-npm.
var cacheName = regexp.MustCompile("^" + cachePrefix + "[0-9a-f]{16}$")

// takeCaches makes the volumes if need be, and keeps other builds from them until unlock.
func (b *Builder) takeCaches(ctx context.Context, volumes []api.VolumeMount) (unlock func(), err error) {
	var taken []chan struct{}
	unlock = func() {
		for _, lock := range taken {
			<-lock
		}
	}
	names := map[string]bool{}
	for _, volume := range volumes {
		names[volume.Name] = true
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		lock := b.cacheLock(name)
		select {
		case lock <- struct{}{}:
			taken = append(taken, lock)
			_, err = b.sandboxes.Volumes.Create(api.CreateVolumeRequest{Name: name})
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil && !api.IsKind(err, api.Conflict) {
			unlock()
			return nil, err
		}
	}
	return unlock, nil
}

func (b *Builder) cacheLock(volume string) chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.cacheLocks[volume] == nil {
		put(&b.cacheLocks, volume, make(chan struct{}, 1))
	}
	return b.cacheLocks[volume]
}

// Prune frees the cache mounts that no build is using, and adds them to result.
// The layers of steps are nameless images, which the store prunes.
func (b *Builder) Prune(result *api.PruneResult) error {
	volumes, err := b.sandboxes.Volumes.List()
	freed := api.PrunedKind{Kind: "cache_mounts"}
	for _, volume := range volumes {
		if !cacheName.MatchString(volume.Name) || len(volume.UsedBy) > 0 {
			continue
		}
		lock := b.cacheLock(volume.Name)
		select {
		case lock <- struct{}{}:
			if !result.DryRun {
				err = errors.Join(err, b.sandboxes.Volumes.Remove(volume.Name))
			}
			<-lock
			freed.Count, freed.Bytes = freed.Count+1, freed.Bytes+volume.UsedBytes
		default:
		}
	}
	if freed.Count > 0 {
		result.Freed, result.Bytes = append(result.Freed, freed), result.Bytes+freed.Bytes
	}
	return err
}
