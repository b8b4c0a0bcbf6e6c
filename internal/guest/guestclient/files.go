package guestclient

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

// ReadTar returns a file or folder as a tar stream, for the caller to close.
// The stream is hostile and may be endless: see package tarcopy.
func (c *Client) ReadTar(ctx context.Context, request api.ArchiveRequest) (io.ReadCloser, error) {
	conn, err := c.open(ctx, wire.Request{Op: wire.OpReadTar, Archive: &request}, nil)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	return &tarReader{ctx: ctx, data: wire.DataReader{Conn: conn}, stop: stop}, nil
}

type tarReader struct {
	ctx  context.Context
	data wire.DataReader
	stop func() bool
}

func (r *tarReader) Read(into []byte) (int, error) {
	n, err := r.data.Read(into)
	if errors.Is(err, io.EOF) {
		return n, io.EOF
	}
	return n, describe(r.ctx, err)
}

func (r *tarReader) Close() error {
	r.stop()
	return r.data.Conn.Close()
}

// WriteTar unpacks a tar stream in the guest. Each file is replaced whole or not
// at all. If the guest fails early, a Read of archive may still be under way on return.
func (c *Client) WriteTar(ctx context.Context, request api.ArchiveRequest, archive io.Reader) (api.CopyResult, error) {
	conn, err := c.open(ctx, wire.Request{Op: wire.OpWriteTar, Archive: &request}, nil)
	if err != nil {
		return api.CopyResult{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	sourceErr := make(chan error, 1)
	go func() {
		if err := sendTar(conn, archive); err != nil {
			sourceErr <- err
			_ = conn.Close()
		}
	}()
	var result api.CopyResult
	err = conn.ReceiveReply(&result)
	select {
	case err := <-sourceErr:
		return result, fmt.Errorf("reading the archive: %w", err)
	default:
		return result, describe(ctx, err)
	}
}

// sendTar returns only the archive's own errors. Why a send failed is in the agent's reply.
func sendTar(conn *wire.Conn, archive io.Reader) error {
	chunk := make([]byte, wire.ChunkSize)
	for {
		n, err := archive.Read(chunk)
		if n > 0 && conn.Send(wire.TypeData, chunk[:n]) != nil {
			return nil
		}
		if errors.Is(err, io.EOF) {
			_ = conn.Send(wire.TypeEnd, nil)
			return nil
		}
		if err != nil {
			return err
		}
	}
}
