package config

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf16"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	maxFileBytes = 1 << 20
	byteOrder    = "\uFEFF"
)

// readText reads a file as an editor or a shell on any system may have saved it.
func readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", unreadable(path, err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return "", unreadable(path, err)
	}
	if len(data) > maxFileBytes {
		return "", api.Errorf(api.Invalid, "%s is larger than 1 MiB", path).WithHint("Check that this is the file you meant.")
	}
	return DecodeText(path, data)
}

func unreadable(path string, err error) error {
	if detailed, ok := errors.AsType[*fs.PathError](err); ok {
		err = detailed.Err
	}
	return api.Errorf(api.Invalid, "cannot read %s: %w", path, err)
}

// DecodeText returns text with no byte order mark, and with lines that end in \n.
func DecodeText(path string, data []byte) (string, error) {
	text := string(data)
	if order := utf16Order(data); order != nil {
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		text = string(utf16.Decode(units))
	}
	if strings.Contains(text, "\x00") {
		return "", api.Errorf(api.Invalid, "%s is not text in one encoding", path).WithHint("Save it as UTF-8.")
	}
	// Joining two files leaves a mark at the start of a later line, and DOS ends a file with ^Z.
	text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(strings.TrimSuffix(text, "\x1a"))
	return strings.TrimLeft(strings.ReplaceAll(text, "\n"+byteOrder, "\n"), byteOrder), nil
}

// utf16Order knows UTF-16 by its mark, or by the zero half of a first ASCII character.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case len(data) < 2 || len(data)%2 != 0:
		return nil
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), data[0] != 0 && data[1] == 0:
		return binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}), data[0] == 0 && data[1] != 0:
		return binary.BigEndian
	}
	return nil
}

// lineError is a fault at one line of a file.
func lineError(path string, line int, format string, args ...any) *api.Error {
	return api.Errorf(api.Invalid, "%s:%d: %s", path, line, fmt.Sprintf(format, args...))
}
