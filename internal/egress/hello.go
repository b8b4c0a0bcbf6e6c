//go:build linux

package egress

import (
	"errors"
	"io"

	"golang.org/x/crypto/cryptobyte"
)

const (
	recordChangeCipher = 20
	recordAlert        = 21
	recordHandshake    = 22
	recordData         = 23
	recordHeaderBytes  = 5

	messageClientHello = 1
	messageHeaderBytes = 4
	extensionName      = 0
)

var errBadHello = errors.New("the TLS hello is malformed or too long")

// readServerName reads a ClientHello, over however many records, and returns the name in it, or "".
// It reads nothing beyond the hello.
func readServerName(r io.Reader) (string, error) {
	var message []byte
	for total := 0; ; {
		var header [recordHeaderBytes]byte
		if _, err := io.ReadFull(r, header[:]); err != nil {
			return "", err
		}
		size := int(header[3])<<8 | int(header[4])
		if total += len(header) + size; header[0] != recordHandshake || size == 0 || total > maxOpeningBytes {
			return "", errBadHello
		}
		message = append(message, make([]byte, size)...)
		if _, err := io.ReadFull(r, message[len(message)-size:]); err != nil {
			return "", err
		}
		if message[0] != messageClientHello {
			return "", errBadHello
		}
		var body cryptobyte.String
		if rest := cryptobyte.String(message[1:]); len(message) >= messageHeaderBytes && rest.ReadUint24LengthPrefixed(&body) {
			if !rest.Empty() {
				return "", errBadHello
			}
			return serverNameIn(body)
		}
	}
}

// serverNameIn refuses a hello with more than one name, since servers differ in which they take.
func serverNameIn(hello cryptobyte.String) (string, error) {
	const versionAndRandom = 2 + 32
	var skipped, extensions, name cryptobyte.String
	if !hello.Skip(versionAndRandom) || !hello.ReadUint8LengthPrefixed(&skipped) ||
		!hello.ReadUint16LengthPrefixed(&skipped) || !hello.ReadUint8LengthPrefixed(&skipped) {
		return "", errBadHello
	}
	if !hello.Empty() && (!hello.ReadUint16LengthPrefixed(&extensions) || !hello.Empty()) {
		return "", errBadHello
	}
	for !extensions.Empty() {
		var kind uint16
		var nameKind uint8
		var data, list cryptobyte.String
		if !extensions.ReadUint16(&kind) || !extensions.ReadUint16LengthPrefixed(&data) {
			return "", errBadHello
		}
		if kind == extensionName && (name != nil || !data.ReadUint16LengthPrefixed(&list) || !data.Empty() ||
			!list.ReadUint8(&nameKind) || nameKind != 0 || !list.ReadUint16LengthPrefixed(&name) || name.Empty() || !list.Empty()) {
			return "", errBadHello
		}
	}
	return string(name), nil
}
