//go:build linux

package secret

import (
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
)

// wholeBodyBytes is the most that is read ahead to give a reply its exact
// length. A longer body is passed on as it comes, without one.
const wholeBodyBytes = 64 << 10

// These are the bodies whose pieces matter one by one. Those of the first end in a line break.
var (
	lineStreams   = []string{"text/event-stream", "application/x-ndjson"}
	binaryStreams = []string{"application/grpc", "application/connect+", "application/vnd.amazon.eventstream"}
)

func isOfType(header http.Header, types []string) bool {
	kind := strings.ToLower(header.Get("Content-Type"))
	return slices.ContainsFunc(types, func(prefix string) bool { return strings.HasPrefix(kind, prefix) })
}

// unreadableAsks are the request headers that get a reply in which a value
// cannot be found: one part at a time, or compressed in a way of its own.
var unreadableAsks = []string{
	"Range", "If-Range", "Request-Range", "X-Ms-Range", "Te",
	"Sec-Websocket-Extensions", "Grpc-Accept-Encoding", "Connect-Accept-Encoding", "A-Im",
}

func askForReadableReply(request *http.Request) {
	header := request.Header
	trailers := strings.Contains(header.Get("Te"), "trailers")
	for _, name := range unreadableAsks {
		header.Del(name)
	}
	if trailers {
		header.Set("Te", "trailers")
	}
	encoding := "identity"
	if request.Method != http.MethodHead && strings.Contains(header.Get("Accept-Encoding"), "gzip") {
		encoding = "gzip"
	}
	header.Set("Accept-Encoding", encoding)
}

func unreadable(what string) error {
	return api.Errorf(api.Unsupported, "the reply was withheld: it is %s, and so cannot be checked for secrets", what)
}

// scrubResponse returns the reply for the guest. On an error it closes the server's.
func (x *exchange) scrubResponse(response *http.Response, request *http.Request) (*http.Response, error) {
	out := *response
	out.Request, out.Header, out.Trailer = request, response.Header.Clone(), response.Trailer.Clone()
	out.Status = x.matcher().scrubText(out.Status)
	x.scrubHeader(out.Header)
	x.scrubHeader(out.Trailer)
	var err error
	switch {
	case out.StatusCode == http.StatusSwitchingProtocols:
		out.Body, err = x.scrubUpgrade(response)
	case out.StatusCode == http.StatusPartialContent:
		err = unreadable("a part of a larger one")
	case request.Method == http.MethodHead, out.StatusCode == http.StatusNotModified, out.StatusCode == http.StatusNoContent:
		response.Body.Close()
		out.Body = http.NoBody
		x.end()
	default:
		err = x.scrubBody(&out, response)
	}
	if err != nil {
		response.Body.Close()
		return nil, err
	}
	return &out, nil
}

// scrubHeader drops a header with a value in its name, where it has lost its case.
func (x *exchange) scrubHeader(header http.Header) {
	m := x.matcher()
	for name, values := range header {
		if slices.ContainsFunc(m.swaps, func(s swap) bool {
			return len(name) >= len(s.from) && strings.Contains(strings.ToLower(name), strings.ToLower(s.from))
		}) {
			delete(header, name)
		}
		for i, value := range values {
			values[i] = m.scrubText(value)
		}
	}
}

func (x *exchange) scrubBody(out, response *http.Response) error {
	decode, err := decoderFor(response.Header)
	if err != nil {
		return err
	}
	b := &body{exchange: x, from: response, to: out, decode: decode, scrubber: scrubber{matcher: x.matcher, hold: holdLastWord}}
	out.Body, out.ContentLength = b, -1
	out.Header.Del("Content-Length")
	out.Header.Del("Accept-Ranges")
	if decode != nil {
		for _, name := range []string{"Content-Encoding", "Content-Md5", "Content-Digest", "Repr-Digest", "Digest"} {
			out.Header.Del(name)
		}
	}
	if isOfType(response.Header, binaryStreams) {
		if response.ContentLength < 0 { // a stored file of that type awaits no answer
			b.scrubber.hold = holdBeginning
		}
		return nil
	}
	if response.ContentLength < 0 || response.ContentLength > wholeBodyBytes || isOfType(response.Header, lineStreams) {
		return nil
	}
	return b.readAhead()
}

type decoder func(io.Reader) (io.Reader, error)

// decoderFor returns nil for a body that is not compressed.
func decoderFor(header http.Header) (decoder, error) {
	for _, name := range []string{"Grpc-Encoding", "Connect-Content-Encoding"} {
		if encoding := header.Get(name); encoding != "" && encoding != "identity" {
			return nil, unreadable("compressed in a way that was not asked for")
		}
	}
	switch strings.ToLower(strings.Join(header.Values("Content-Encoding"), ",")) {
	case "", "identity":
		return nil, nil
	case "gzip", "x-gzip":
		return func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }, nil
	case "deflate":
		return inflate, nil
	}
	return nil, unreadable("compressed in a way that was not asked for")
}

// inflate takes deflate with the zlib header that it should have, or without.
func inflate(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	head, err := buffered.Peek(2)
	if err != nil {
		return nil, err
	}
	if head[0]&0x0f == 8 && (uint(head[0])<<8|uint(head[1]))%31 == 0 {
		return zlib.NewReader(buffered)
	}
	return flate.NewReader(buffered), nil
}

// body is a reply's body, decompressed and scrubbed only as fast as it is
// read. So however much it expands, it takes no more memory.
type body struct {
	exchange *exchange
	from, to *http.Response
	decode   decoder
	source   io.Reader // made at the first read, since a decoder waits for its header
	scrubber scrubber
	ready    []byte
	err      error // comes after ready
}

func (b *body) Read(p []byte) (int, error) {
	for len(b.ready) == 0 && b.err == nil && len(p) > 0 {
		n, err := b.readSource(p)
		if b.exchange.revoked() {
			n, err = 0, errRevoked // a server may answer the cut with a clean end
		}
		// What is held when a body breaks off may be most of a value, and is dropped.
		clean := b.scrubber.next(p[:n], errors.Is(err, io.EOF))
		b.settle(err)
		if len(clean) > 0 && &clean[0] == &p[0] {
			return len(clean), nil
		}
		b.ready = clean
	}
	if len(b.ready) == 0 {
		return 0, b.err
	}
	n := copy(p, b.ready)
	b.ready = b.ready[n:]
	return n, nil
}

func (b *body) readSource(p []byte) (int, error) {
	if b.source == nil {
		b.source = b.from.Body
		if b.decode != nil {
			decoded, err := b.decode(b.source)
			if err != nil {
				return 0, err
			}
			b.source = decoded
		}
	}
	return b.source.Read(p)
}

// settle notes how the source ended, if it has.
func (b *body) settle(err error) {
	if !errors.Is(err, io.EOF) {
		if err != nil {
			b.err = b.exchange.explain(err)
		}
		return
	}
	b.err = io.EOF
	if len(b.from.Trailer) > 0 {
		b.to.Trailer = b.from.Trailer.Clone()
		b.exchange.scrubHeader(b.to.Trailer)
	}
}

// readAhead gives the reply a length, if its body turns out to be short.
func (b *body) readAhead() error {
	var ahead bytes.Buffer
	ahead.Grow(int(b.from.ContentLength) + bytes.MinRead)
	if _, err := ahead.ReadFrom(io.LimitReader(b, 4*wholeBodyBytes)); err != nil {
		return err
	}
	b.ready = append(ahead.Bytes(), b.ready...)
	if errors.Is(b.err, io.EOF) && len(b.to.Trailer) == 0 {
		b.to.ContentLength = int64(len(b.ready))
		b.to.Header.Set("Content-Length", strconv.Itoa(len(b.ready)))
	}
	return nil
}

func (b *body) Close() error {
	defer b.exchange.end()
	return b.from.Body.Close()
}
