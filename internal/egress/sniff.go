//go:build linux

package egress

import (
	"bytes"
	"slices"
	"strings"
)

// protocol is what a guest's first bytes say of a connection.
type protocol int

const (
	undecided   protocol = iota
	opaque               // nothing that names a host
	plainHTTP            // or HTTP/2 without TLS
	tlsRecords           // or what a server might take for them
	postgresTLS          // a request to go on in TLS
)

// postgresRequests ask a server for TLS, and for GSS encryption, which clients try first.
var postgresRequests = [][]byte{{0, 0, 0, 8, 4, 210, 22, 47}, {0, 0, 0, 8, 4, 210, 22, 48}}

const postgresRequestBytes = 8

// sniffer names a stream's protocol, however it is cut into pieces. It errs
// toward HTTP and TLS, since a lenient server might.
type sniffer struct {
	protocol protocol
	seen     int
	head     []byte // the first bytes
	part     linePart
	tail     [5]byte // the last bytes, in lower case
}

// linePart is how far a stream has got in what may be a request line.
type linePart int

const (
	beforeMethod linePart = iota
	inMethod
	afterMethod
)

func (s *sniffer) feed(data []byte) protocol {
	s.seen += len(data)
	for i := 0; i < len(data) && s.protocol == undecided; i++ {
		if len(s.head) < postgresRequestBytes {
			s.head = append(s.head, data[i])
		}
		switch first := s.head[0]; {
		case first == 0:
			s.protocol = sniffPostgres(s.head)
		case first >= recordChangeCipher && first <= recordData:
			s.protocol = sniffRecord(s.head)
		default:
			s.protocol = s.sniffLine(data[i])
		}
	}
	return s.protocol
}

func sniffPostgres(head []byte) protocol {
	switch {
	case !slices.ContainsFunc(postgresRequests, func(request []byte) bool { return bytes.HasPrefix(request, head) }):
		return opaque
	case len(head) == postgresRequestBytes:
		return postgresTLS
	}
	return undecided
}

// sniffRecord allows for servers that ignore a record's version, or skip a warning before the hello.
func sniffRecord(head []byte) protocol {
	switch {
	case len(head) >= 2 && head[1] >= 0x10:
		return opaque
	case len(head) >= 3 && head[1] == 3 && head[2] >= 1:
		return tlsRecords
	case len(head) <= recordHeaderBytes:
		return undecided
	case (head[0] == recordHandshake || head[0] == recordAlert) && head[recordHeaderBytes] == 1:
		return tlsRecords
	}
	return opaque
}

// sniffLine looks for a word, a space, and then a version or an absolute URI before the line ends.
func (s *sniffer) sniffLine(c byte) protocol {
	blank := strings.IndexByte(" \t\r\n\v\f", c) >= 0
	switch {
	case s.part != beforeMethod && c == '\n':
		return opaque
	case s.part == afterMethod:
		copy(s.tail[:], s.tail[1:])
		if s.tail[4] = c; c >= 'A' && c <= 'Z' {
			s.tail[4] += 'a' - 'A'
		}
		if tail := string(s.tail[:]); tail == "http/" || tail == "tp://" || tail == "ps://" {
			return plainHTTP
		}
	case blank && s.part == inMethod:
		s.part = afterMethod
	case blank:
	case c > ' ' && c <= '~' && !strings.ContainsRune(`"(),/:;<=>?@[\]{}`, rune(c)):
		s.part = inMethod
	default:
		return opaque
	}
	return undecided
}
