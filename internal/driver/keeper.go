package driver

import "github.com/paddock-sandbox/paddock/internal/image"

// Keeper is a Driver that keeps the builds of its programs that saves need. A
// build is named by its folder. Agent is as in Spec.
type Keeper interface {
	// AdoptMemory checks a save that was made elsewhere, and is hostile. Unless the
	// installed programs can restore it over img, it fails as ErrIncompatible.
	AdoptMemory(memory, agent string, img image.Image) error
	// OldBuilds lists the kept builds other than the installed one.
	OldBuilds(agent string) ([]string, error)
	// BuildOfSave and BuildOfGuest name the build that each needs.
	BuildOfSave(memory string) (string, error)
	BuildOfGuest(guest Guest) string
	// RemoveBuild deletes a kept build, whole or not at all.
	RemoveBuild(build string) error
}

// Cacher is a Driver that keeps folders which it makes from layers.
type Cacher interface {
	// Unused lists those whose layers have gone.
	Unused() ([]string, error)
	RemoveUnused(dir string) error
}
