package guestclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

const (
	maxSequenceBytes = 32 << 20
	// maxSequenceValues has room for every field of the longest listing.
	maxSequenceValues = 10 * wire.MaxEntries
	sequenceTimeout   = 5 * time.Minute
)

// Pending is the rest of an answer that has begun. Call it once. It may take long,
// and a pause need not wait for it.
type Pending[T any] func() (T, error)

func sequence[T any](ctx context.Context, c *Client, request wire.Request, most int) (Pending[[]T], error) {
	conn, err := c.open(ctx, request, nil)
	if err != nil {
		return nil, err
	}
	return func() ([]T, error) {
		defer conn.Close()
		limited, cancel := context.WithTimeout(ctx, sequenceTimeout)
		defer cancel()
		defer context.AfterFunc(limited, func() { _ = conn.Close() })()
		items, err := decodeSequence[T](&wire.DataReader{Conn: conn}, most)
		return items, describe(ctx, err)
	}, nil
}

func decodeSequence[T any](data io.Reader, most int) (items []T, err error) {
	bounded := &io.LimitedReader{R: &valueCounter{Reader: data}, N: maxSequenceBytes}
	for decoder := json.NewDecoder(bounded); ; {
		var item T
		err := decoder.Decode(&item)
		_, badSyntax := errors.AsType[*json.SyntaxError](err)
		_, badType := errors.AsType[*json.UnmarshalTypeError](err)
		switch {
		case bounded.N == 0 || err == nil && len(items) == most:
			return nil, api.Errorf(api.Invalid, "the answer has more than %d items or %d MiB; ask for less", most, maxSequenceBytes>>20)
		case errors.Is(err, io.EOF):
			return items, nil
		case badSyntax || badType:
			return nil, fmt.Errorf("%w: bad JSON in a sequence", wire.ErrProtocol)
		case err != nil:
			return nil, err
		}
		items = append(items, item)
	}
}

// valueCounter fails before it passes on more than maxSequenceValues.
type valueCounter struct {
	io.Reader
	values int
}

func (c *valueCounter) Read(into []byte) (int, error) {
	n, err := c.Reader.Read(into)
	if c.values += wire.CountValues(into[:n]); c.values > maxSequenceValues {
		return 0, api.Errorf(api.Invalid, "the answer has more than %d values; ask for less", maxSequenceValues)
	}
	return n, err
}
