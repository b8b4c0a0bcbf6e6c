package project

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/paddock-sandbox/paddock/api"
)

const chunkBytes = 256 << 10

// sender writes files in the form that api.ContentEnd describes.
type sender struct {
	out   *bufio.Writer
	chunk []byte
	sent  func(files, bytes int64)
}

func (p *Project) send(ctx context.Context, daemon Daemon, id string, u *upload, missing []api.ManifestEntry, progress Progress) error {
	if progress.Total != nil {
		var bytes int64
		for _, entry := range missing {
			bytes += entry.Size
		}
		progress.Total(int64(len(missing)), bytes)
	}
	reader, writer := io.Pipe()
	s := &sender{out: bufio.NewWriterSize(writer, chunkBytes), chunk: make([]byte, chunkBytes), sent: progress.Sent}
	if s.sent == nil {
		s.sent = func(int64, int64) {}
	}
	written := make(chan error, 1)
	go func() {
		err := p.sendFiles(s, u, missing)
		written <- err
		writer.CloseWithError(err)
	}()
	err := daemon.CompleteBase(ctx, id, reader)
	reader.Close()
	if cause := <-written; cause != nil && !errors.Is(cause, io.ErrClosedPipe) {
		return cause
	}
	return err
}

func (p *Project) sendFiles(s *sender, u *upload, missing []api.ManifestEntry) error {
	for _, entry := range missing {
		mark, err := p.sendFile(s, u, entry)
		if err != nil {
			return fmt.Errorf("copying %s: %w", entry.Path, err)
		}
		if err := s.writeNumber(mark); err != nil {
			return err
		}
		s.sent(1, 0)
	}
	return s.out.Flush()
}

func (p *Project) sendFile(s *sender, u *upload, entry api.ManifestEntry) (mark uint32, err error) {
	content, changed, err := p.openEntry(u, entry)
	if _, isOwn := u.sources[entry.Path]; isLost(err) && !isOwn {
		if !errors.Is(err, fs.ErrNotExist) {
			p.notices.unreadable = append(p.notices.unreadable, string(entry.Path))
		}
		return api.ContentGone, nil
	}
	if err != nil {
		return 0, err
	}
	defer content.Close()
	// The size at the scan bounds a file that keeps growing, such as a log.
	if err := s.writeChunks(io.LimitReader(content, entry.Size+chunkBytes)); err != nil {
		return 0, err
	}
	if changed() {
		return api.ContentChanged, nil
	}
	return api.ContentEnd, nil
}

func (s *sender) writeChunks(content io.Reader) error {
	for {
		n, err := content.Read(s.chunk)
		if n > 0 {
			_ = s.writeNumber(uint32(n)) // the next write repeats any error
			if _, err := s.out.Write(s.chunk[:n]); err != nil {
				return err
			}
			s.sent(0, int64(n))
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (s *sender) writeNumber(n uint32) error {
	_, err := s.out.Write(binary.BigEndian.AppendUint32(s.out.AvailableBuffer(), n))
	return err
}
