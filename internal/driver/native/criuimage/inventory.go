//go:build linux

package criuimage

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// The numbers of fields in CRIU's messages.
const (
	ownIDsField        = 3  // of the inventory: the namespaces that CRIU was in
	userNamespaceField = 10 // of a task's ids
)

// keepUserNamespace makes a dump say that CRIU was in the guest's user namespace. The dump was
// made from outside, and the restore, which runs inside, would otherwise make another.
func keepUserNamespace(images string) error {
	// An image is one or two magic numbers, a length, and a message.
	const word = 4
	name := filepath.Join(images, "inventory.img")
	inventory, err := os.ReadFile(name)
	ids, idsErr := os.ReadFile(filepath.Join(images, "ids-1.img"))
	if err := errors.Join(err, idsErr); err != nil {
		return err
	}
	var own, guests []byte
	if len(inventory) > 2*word && len(ids) > 3*word {
		own, guests = valueOf(inventory[2*word:], ownIDsField), valueOf(ids[3*word:], userNamespaceField)
	}
	own, _ = protowire.ConsumeBytes(own)
	if own == nil || guests == nil {
		return errors.New("CRIU's images are in an unknown format")
	}
	// Of a field that is given twice, the later value counts.
	own = slices.Concat(own, protowire.AppendTag(nil, userNamespaceField, protowire.VarintType), guests)
	inventory = protowire.AppendBytes(protowire.AppendTag(inventory, ownIDsField, protowire.BytesType), own)
	binary.LittleEndian.PutUint32(inventory[word:], uint32(len(inventory)-2*word))
	return os.WriteFile(name, inventory, 0o600)
}

// valueOf returns the encoded value of a message's field, or nil.
func valueOf(message []byte, field protowire.Number) []byte {
	for {
		number, _, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil
		}
		if number == field {
			return message[protowire.SizeTag(number):size]
		}
		message = message[size:]
	}
}
