//go:build linux

package secret

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"
)

const (
	// maxWindow bounds the part of each text that the skip table knows.
	maxWindow = 64
	skipSlots = 1 << 12
	// holdStep rounds up how much of a word is held back, which would otherwise tell a value's length.
	holdStep = 256
)

// matcher replaces several texts at once: the leftmost first, and of those the
// longest. It never changes once made.
//
// It slides a window as long as the shortest text. The two bytes at the
// window's end say how far it can move without passing the start of any text
// (Wu and Manber), so most of a reply is never looked at.
type matcher struct {
	swaps   []swap // the longest first
	window  int
	skip    [skipSlots]uint8
	starts  [256]bool
	longest int
	// breaks holds bytes that none of the texts has.
	breaks *byteSet
}

type byteSet [256]bool

// breakSets are few and coarse, so that the choice among them says next to
// nothing of a value. Each is a part of the one before.
var breakSets = []*byteSet{
	bytesWhere(func(r rune) bool { return !isUnreserved(r) && !strings.ContainsRune(`+/=%~\`, r) }),
	bytesWhere(func(r rune) bool { return r <= ' ' }),
	bytesWhere(func(r rune) bool { return r < ' ' }),
	new(byteSet),
}

func bytesWhere(holds func(rune) bool) *byteSet {
	set := new(byteSet)
	for c := range set {
		set[c] = holds(rune(c))
	}
	return set
}

func breaksFor(swaps []swap) *byteSet {
	sets := breakSets
	for _, s := range swaps {
		for i := range len(s.from) {
			for sets[0][s.from[i]] {
				sets = sets[1:]
			}
		}
	}
	return sets[0]
}

func slot(a, b byte) uint { return (uint(a)*61 ^ uint(b)<<4 ^ uint(b)) % skipSlots }

// newMatcher needs texts of at least two bytes. Of equal ones, the first counts.
func newMatcher(swaps []swap) *matcher {
	m := &matcher{window: maxWindow, breaks: breaksFor(swaps)}
	seen := make(map[string]bool, len(swaps))
	for _, s := range swaps {
		if !seen[s.from] {
			seen[s.from] = true
			m.swaps = append(m.swaps, s)
			m.window, m.longest = min(m.window, len(s.from)), max(m.longest, len(s.from))
		}
	}
	slices.SortStableFunc(m.swaps, func(a, b swap) int { return cmp.Compare(len(b.from), len(a.from)) })
	for i := range m.skip {
		m.skip[i] = uint8(m.window - 1)
	}
	for _, s := range m.swaps {
		m.starts[s.from[0]] = true
		for end := 1; end < m.window; end++ {
			at := slot(s.from[end-1], s.from[end])
			m.skip[at] = min(m.skip[at], uint8(m.window-1-end))
		}
	}
	return m
}

// find returns the first whole text that starts in data[from:limit], or nil.
func (m *matcher) find(data []byte, from, limit int) (int, *swap) {
	stop := min(len(data), limit+m.window-1)
	for end := from + m.window - 1; end < stop; {
		if skip := m.skip[slot(data[end-1], data[end])]; skip > 0 {
			end += int(skip)
			continue
		}
		end++
		rest := data[end-m.window:]
		if !m.starts[rest[0]] {
			continue
		}
		for i := range m.swaps {
			if s := &m.swaps[i]; len(rest) >= len(s.from) && s.from[0] == rest[0] && string(rest[:len(s.from)]) == s.from {
				return end - m.window, s
			}
		}
	}
	return 0, nil
}

// holdBack returns where, at or after from, the end of data must wait for what follows.
type holdBack func(m *matcher, data []byte, from int) int

// holdNothing is for the end of a stream.
func holdNothing(_ *matcher, data []byte, _ int) int { return len(data) }

// holdLastWord does not compare the word with any text. Were only the beginning of a
// value held, a guest that can have bytes echoed would learn the value one byte at a time.
func holdLastWord(m *matcher, data []byte, from int) int {
	at, earliest := len(data), max(from, len(data)-(m.longest/holdStep+1)*holdStep)
	for at > earliest && !m.breaks[data[at-1]] {
		at--
	}
	return at
}

// holdBeginning holds the least that it can, for messages that may end in any byte and then await an answer.
func holdBeginning(m *matcher, data []byte, from int) int {
	for at := max(from, len(data)-m.longest+1); at < len(data); at++ {
		if !m.starts[data[at]] {
			continue
		}
		rest := data[at:]
		for _, s := range m.swaps {
			if len(s.from) <= len(rest) {
				break
			}
			if s.from[0] == rest[0] && s.from[:len(rest)] == string(rest) {
				return at
			}
		}
	}
	return len(data)
}

// scrub returns data with the texts replaced. The end that hold chooses is returned apart.
// Where nothing was found, clean is a part of data and not a copy.
func (m *matcher) scrub(data []byte, hold holdBack) (clean, held []byte) {
	done, limit := 0, hold(m, data, 0)
	for {
		at, s := m.find(data, done, limit)
		if s == nil {
			break
		}
		clean = append(append(clean, data[done:at]...), s.to...)
		if done = at + len(s.from); done > limit {
			limit = hold(m, data, done)
		}
	}
	if done == 0 {
		return data[:limit], data[limit:]
	}
	return append(clean, data[done:limit]...), data[limit:]
}

func (m *matcher) scrubText(text string) string {
	if len(text) < m.window {
		return text
	}
	clean, _ := m.scrub([]byte(text), holdNothing)
	return string(clean)
}

// scrubError keeps an error as it is unless it holds a value, as one that
// quotes a URL or a malformed reply may. Then nothing of it can be unwrapped.
func (m *matcher) scrubError(err error) error {
	if clean := m.scrubText(err.Error()); clean != err.Error() {
		return errors.New(clean)
	}
	return err
}

// scrubber scrubs a stream that comes in pieces.
type scrubber struct {
	// matcher is asked for each piece, so that a long stream follows a rotation.
	matcher func() *matcher
	hold    holdBack
	held    []byte
}

// next returns what can be passed on. It may share memory with piece.
func (s *scrubber) next(piece []byte, last bool) []byte {
	if len(s.held) > 0 {
		piece = append(s.held, piece...)
	}
	hold := s.hold
	if last {
		hold = holdNothing
	}
	clean, held := s.matcher().scrub(piece, hold)
	s.held = bytes.Clone(held)
	return clean
}
