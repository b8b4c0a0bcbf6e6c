package driver

import (
	"encoding/json"

	"github.com/paddock-sandbox/paddock/internal/image"
)

// Mover is a Keeper that can tell, before a save is sent, whether another host could restore it.
type Mover interface {
	Keeper
	// Needs says what the save in memory asks of a host. For a guest that has
	// not been saved yet, it says as much as is known.
	Needs(guest Guest, memory string) (json.RawMessage, error)
	// Meets fails as ErrIncompatible unless AdoptMemory would take such a save.
	Meets(needs json.RawMessage, agent string, img image.Image) error
}
