package guestclient

import (
	"context"
	"errors"
	"io"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

// OnFile makes one of the calls OpStat, OpMakeDir, OpMove and OpRemove.
func (c *Client) OnFile(ctx context.Context, op wire.Op, file wire.File) (entry wire.Entry, err error) {
	err = c.call(ctx, wire.Request{Op: op, File: &file}, &entry)
	return entry, err
}

// ListDir lists a folder, each entry before those below it.
func (c *Client) ListDir(ctx context.Context, file wire.File) (Pending[[]wire.Entry], error) {
	return sequence[wire.Entry](ctx, c, wire.Request{Op: wire.OpListDir, File: &file}, wire.MaxEntries)
}

// Watch starts to collect a folder's changes.
func (c *Client) Watch(ctx context.Context, file wire.File) (id string, err error) {
	err = c.call(ctx, wire.Request{Op: wire.OpWatch, File: &file}, &id)
	return wire.Clip(id), err
}

// Events returns what a watch has collected.
func (c *Client) Events(ctx context.Context, watcher wire.Watcher) (Pending[[]wire.Event], error) {
	return sequence[wire.Event](ctx, c, wire.Request{Op: wire.OpEvents, Watcher: &watcher}, wire.MaxEvents)
}

// Unwatch ends a watch.
func (c *Client) Unwatch(ctx context.Context, id string) error {
	return c.call(ctx, wire.Request{Op: wire.OpUnwatch, Watcher: &wire.Watcher{ID: id}}, nil)
}

// File is a guest's file, open for reading. It may be longer or shorter than its Size, or endless.
type File struct {
	wire.Entry
	*tarReader
	offset  int64
	reading bool
}

// OpenFile opens a regular file, for the caller to close.
func (c *Client) OpenFile(ctx context.Context, file wire.File) (*File, error) {
	f := &File{}
	conn, err := c.open(ctx, wire.Request{Op: wire.OpReadFile, File: &file}, &f.Entry)
	if err != nil {
		return nil, err
	}
	f.Size = max(f.Size, 0)
	f.tarReader = &tarReader{ctx: ctx, data: wire.DataReader{Conn: conn}, stop: context.AfterFunc(ctx, func() { _ = conn.Close() })}
	return f, nil
}

// Seek works only before the first Read.
func (f *File) Seek(offset int64, whence int) (int64, error) {
	offset += map[int]int64{io.SeekCurrent: f.offset, io.SeekEnd: f.Size}[whence]
	if f.reading || offset < 0 {
		return 0, errors.New("cannot seek there in a sandbox's file")
	}
	f.offset = offset
	return offset, nil
}

func (f *File) Read(into []byte) (int, error) {
	if !f.reading {
		f.reading = true
		_ = f.data.Conn.SendNumber(wire.TypeReadFrom, f.offset) // the read shows a failure
	}
	return f.tarReader.Read(into)
}

// WriteFile empties or makes a file, and its folders. What it returns fills the file
// from content, and has stopped reading that when it returns.
func (c *Client) WriteFile(ctx context.Context, file wire.File, content io.Reader) (Pending[wire.Entry], error) {
	conn, err := c.open(ctx, wire.Request{Op: wire.OpWriteFile, File: &file}, nil)
	if err != nil {
		return nil, err
	}
	return func() (wire.Entry, error) {
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		var entry wire.Entry
		reply := make(chan error, 1)
		go func() {
			reply <- conn.ReceiveReply(&entry)
			_ = conn.Close() // an early failure stops the sending
		}()
		if err := sendTar(conn, filling{content}); err != nil {
			return wire.Entry{}, api.Errorf(api.Invalid, "the file's content broke off: %v", err)
		}
		err := <-reply
		return entry, describe(ctx, err)
	}, nil
}

// filling makes reads long, since the cost in a guest is by the frame.
type filling struct{ io.Reader }

func (f filling) Read(into []byte) (total int, err error) {
	for total < len(into) && err == nil {
		var n int
		n, err = f.Reader.Read(into[total:])
		total += n
	}
	return total, err
}
