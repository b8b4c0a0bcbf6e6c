//go:build linux

package secret

import (
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

// raw answers with exactly this text.
func raw(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, text)
	}
}

func TestEchoInEveryPartOfAReply(t *testing.T) {
	const plain = "made-up-Value"
	f := newFixture(t, raw(strings.ReplaceAll("HTTP/1.1 103 Early\r\nLink: @\r\n\r\nHTTP/1.1 302 @\r\nLocation: /?k=@\r\nX-@: 1\r\n"+
		"Transfer-Encoding: chunked\r\n\r\n6\r\nmade-u\r\n9\r\np-Value m\r\n0\r\nLate: @\r\n\r\n", "@", plain)))
	f.set(api.SecretSpec{Value: plain})
	var early string
	request := f.bearer("/")
	response, body := f.fetch(request.WithContext(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
		Got1xxResponse: func(_ int, header textproto.MIMEHeader) error { early = header.Get("Link"); return nil },
	})))
	got := fmt.Sprint(early, "|", response.Status, "|", response.Header, "|", body, "|", response.Trailer)
	if want := strings.ReplaceAll("@|302 @|map[Location:[/?k=@]]|@ m|map[Late:[@]]", "@", placeholder); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestEchoInOtherSpellings(t *testing.T) {
	var echo string
	f := newFixture(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<", echo, ">") })
	must(f.Rotate("KEY", "made-up-newer"))
	f.restart()
	for _, echo = range []string{
		"made-up-newer", value, url.QueryEscape(value), url.PathEscape(value), html.EscapeString(value), unquoted(string(must(json.Marshal(value)))),
		`made-up\/Key+0123456789&\"\u00e9=`, `made-up/Key%2B0123456789%26%22%C3%A9%3D`, `made-up%2fKey%2b0123456789%26%22%c3%a9%3d`,
	} {
		// The request has no placeholder: a host may repeat what it was sent before.
		if response, body := f.fetch(f.request("GET", site)); body != "<"+placeholder+">" || response.Header.Get("Content-Length") != strconv.Itoa(len(body)) {
			t.Errorf("%s became %s, with %v", echo, body, response.Header)
		}
	}
	for _, user := range []string{"a:", "ab:", "abc:"} {
		echo = base64.StdEncoding.EncodeToString([]byte(user + value + " and more"))
		_, body := f.fetch(f.request("GET", site))
		if decoded := string(must(base64.StdEncoding.DecodeString(unquoted(body)))); !strings.Contains(decoded, "secret-KEY") || !strings.HasSuffix(decoded, "and more") {
			t.Errorf("credentials of %s became %q", user, decoded)
		}
	}
}

func compress(encoding string, w io.Writer) io.WriteCloser {
	switch encoding {
	case "deflate":
		return zlib.NewWriter(w)
	case "Deflate":
		return must(flate.NewWriter(w, flate.BestSpeed))
	}
	return gzip.NewWriter(w)
}

func TestEchoInCompressedAndLargeBodies(t *testing.T) {
	f := newFixture(t, func(w http.ResponseWriter, r *http.Request) {
		body := []byte(strings.Repeat(value+"\n", must(strconv.Atoi(r.FormValue("n")))))
		if encoding := r.FormValue("as"); encoding != "" {
			var packed bytes.Buffer
			packer := compress(encoding, &packed)
			must(packer.Write(body))
			packer.Close()
			body = packed.Bytes()
			w.Header().Set("Content-Encoding", encoding)
		}
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		_, _ = w.Write(body)
	})
	for _, encoding := range []string{"", "gzip", "deflate", "Deflate"} {
		for _, n := range []int{0, 1, 30000} {
			response, body := f.fetch(f.request("GET", fmt.Sprintf("%s?as=%s&n=%d", site, encoding, n), "Accept-Encoding", "br, zstd, gzip"))
			length := int64(len(body))
			if n > 1 {
				length = -1 // so it was not held in memory
			}
			if body != strings.Repeat(placeholder+"\n", n) || response.ContentLength != length || response.Header.Get("Content-Encoding") != "" {
				t.Errorf("%q, %d times: %.80q with %v", encoding, n, body, response.Header)
			}
		}
	}
	if asked := f.last().Header.Get("Accept-Encoding"); asked != "gzip" {
		t.Errorf("the server was asked for %q", asked)
	}
}

func TestUnreadableRepliesAreWithheld(t *testing.T) {
	for _, head := range []string{
		"200 OK\r\nContent-Encoding: br", "200 OK\r\nContent-Encoding: zstd", "200 OK\r\nContent-Encoding: gzip\r\nContent-Encoding: gzip",
		"200 OK\r\nGrpc-Encoding: gzip", "206 Partial Content", "101 Switching\r\nConnection: Upgrade\r\nUpgrade: h2c",
		"101 Switching\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Extensions: permessage-deflate",
	} {
		if err := newFixture(t, raw("HTTP/1.1 "+head+"\r\n\r\n")).try(); !api.IsKind(err, api.Unsupported) {
			t.Errorf("%q: %v", head, err)
		}
	}
}

func TestRangeCannotSplitAnEcho(t *testing.T) {
	f := newFixture(t, func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(value))
	})
	for host, want := range map[string]string{site: placeholder, "https://other.example": value[:10]} {
		if _, body := f.fetch(f.request("GET", host, "Range", "bytes=0-9")); body != want {
			t.Errorf("%s gave %q", host, body)
		}
	}
}

func TestErrorsAndBrokenBodiesHoldNoValue(t *testing.T) {
	f := newFixture(t, raw("HTTP/1.1 200 OK\r\n"+value+"\r\n\r\n"))
	if err := f.try(); err == nil || !strings.Contains(err.Error(), placeholder) {
		t.Errorf("a malformed reply gave %v", err)
	}
	f = newFixture(t, raw("HTTP/1.1 200 OK\r\nContent-Length: 999999\r\n\r\nkey "+value[:len(value)-1]))
	if body, err := io.ReadAll(f.open(f.bearer("/")).Body); string(body) != "key " || err == nil {
		t.Errorf("a body that broke off gave %q, %v", body, err)
	}
}

func TestWhatIsHeldBackTellsNothingOfAValue(t *testing.T) {
	// The server echoes a guess, and breaks off. So the guest sees exactly what was held.
	seen := func(head, guess string) string {
		f := newFixture(t, raw(fmt.Sprintf("HTTP/1.1 200 OK\r\n%s\r\n\r\n%x\r\n{}%s\r\n", head, len(guess)+2, guess)))
		body, _ := io.ReadAll(f.open(f.bearer("/")).Body)
		return strings.Replace(string(body), guess, "GUESS", 1)
	}
	const chunked = "Transfer-Encoding: chunked\r\nContent-Type: "
	for head, tells := range map[string]bool{
		chunked + "text/plain": false, chunked + "text/event-stream": false, "Content-Length: 99\r\nContent-Type: application/grpc": false,
		chunked + "application/grpc": true, // whose messages cannot wait
	} {
		if right, wrong := seen(head, " made-u"), seen(head, " made-x"); (right != wrong) != tells {
			t.Errorf("%q: a right guess gave %q, and a wrong one %q", head, right, wrong)
		}
	}
}

// stream serves each event as the test hands it over.
func stream(events chan string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		packer := gzip.NewWriter(w)
		for {
			w.(http.Flusher).Flush()
			select {
			case event := <-events:
				fmt.Fprintln(packer, event)
				packer.Flush()
			case <-r.Context().Done():
				return
			}
		}
	}
}

func TestEventsAreNotDelayedAndFollowARotation(t *testing.T) {
	events := make(chan string)
	f := newFixture(t, stream(events))
	lines := bufio.NewReader(f.open(f.bearer("/")).Body)
	for i, event := range []string{"made", value, "made-up-newer", value} {
		if i == 2 {
			must(f.Rotate("KEY", event))
		}
		events <- event
		if got := must(lines.ReadString('\n')); got != placeholder+"\n" && i > 0 || got != "made\n" && i == 0 {
			t.Errorf("%q arrived as %q", event, got)
		}
	}
}

func TestTakingASecretAwayCutsItsStreams(t *testing.T) {
	for name, takeAway := range map[string]func(*fixture){
		"removal":   func(f *fixture) { must(0, f.Remove("KEY")) },
		"narrowing": func(f *fixture) { f.set(api.SecretSpec{Value: value, Hosts: []string{"other.example"}}) },
		"expiry": func(f *fixture) {
			f.advance(-time.Hour)
			f.set(api.SecretSpec{Value: value, ExpiresAt: time.Now()})
		},
	} {
		for kind, handler := range map[string]http.HandlerFunc{"stream": stream(nil), "socket": webSocket(nil)} {
			f := newFixture(t, handler)
			response := f.open(f.bearer("/"))
			takeAway(f)
			if _, err := io.ReadAll(response.Body); err == nil {
				t.Errorf("the %s did not fail after %s", kind, name)
			}
		}
	}
}

// webSocket sends these frames, and then whatever bytes it gets.
func webSocket(frames []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n", string(frames))
		_, _ = io.Copy(conn, conn)
	}
}

func readFrame(r io.Reader) (head byte, payload string) {
	read := func(n uint64) []byte {
		data := make([]byte, n)
		must(io.ReadFull(r, data))
		return data
	}
	start := read(2)
	length := uint64(start[1])
	switch length {
	case length16:
		length = uint64(binary.BigEndian.Uint16(read(2)))
	case length64:
		length = binary.BigEndian.Uint64(read(8))
	}
	return start[0], string(read(length))
}

func TestEchoOnAWebSocket(t *testing.T) {
	const text, data, ping = 1, 2, 9
	filler := strings.Repeat(" ", maxFragment-3)
	f := newFixture(t, webSocket(bytes.Join([][]byte{
		frame(text, []byte("a "+value[:7])), frame(finalBit|ping, []byte(value)), frame(finalBit, []byte(value[7:]+" made")),
		frame(finalBit|data, []byte(filler+value+filler[:200])),
	}, nil)))
	conn := f.open(f.request("GET", site, "Sec-WebSocket-Extensions", "permessage-deflate")).Body.(io.ReadWriter)
	must(conn.Write(frame(finalBit|text, nil)))
	for _, want := range []struct {
		head    byte
		payload string
	}{
		{text, "a "}, {finalBit | ping, placeholder}, {finalBit, placeholder + " made"},
		{data, filler}, {finalBit, placeholder + filler[:200]}, {finalBit | text, ""},
	} {
		if head, payload := readFrame(conn); head != want.head || payload != want.payload {
			t.Errorf("got %#x %.60q, want %#x %.60q", head, payload, want.head, want.payload)
		}
	}
	if f.last().Header.Get("Sec-WebSocket-Extensions") != "" {
		t.Error("compression was offered")
	}
}
