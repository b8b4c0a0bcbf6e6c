//go:build linux

package secret

import (
	"bytes"
	"encoding/base64"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

// replaceSlowly is what a matcher must agree with.
func replaceSlowly(text string, swaps []swap) string {
	var out strings.Builder
	for text != "" {
		best := swap{text[:1], text[:1]}
		for _, s := range swaps {
			if len(s.from) > len(best.from) && strings.HasPrefix(text, s.from) {
				best = s
			}
		}
		out.WriteString(best.to)
		text = text[len(best.from):]
	}
	return out.String()
}

// checkStream scrubs text in pieces, in both ways. HoldBeginning must hold only the beginning of a value.
func checkStream(t *testing.T, text string, swaps []swap, pieceSize func() int) {
	m := newMatcher(swaps)
	s := scrubber{matcher: func() *matcher { return m }, hold: holdBeginning}
	byWords := scrubber{matcher: s.matcher, hold: holdLastWord}
	var got, gotByWords []byte
	for rest := []byte(text); len(rest) > 0; {
		n := min(pieceSize(), len(rest))
		gotByWords = append(gotByWords, byWords.next(rest[:n], false)...)
		got, rest = append(got, s.next(rest[:n], false)...), rest[n:]
		isPrefix := len(s.held) == 0
		for _, each := range swaps {
			isPrefix = isPrefix || len(s.held) < len(each.from) && strings.HasPrefix(each.from, string(s.held))
		}
		if !isPrefix {
			t.Fatalf("%q is held back, with %q", s.held, swaps)
		}
	}
	want := replaceSlowly(text, swaps)
	for _, got := range [][]byte{append(got, s.next(nil, true)...), append(gotByWords, byWords.next(nil, true)...)} {
		if string(got) != want {
			t.Fatalf("%q with %q gave %q, want %q", text, swaps, got, want)
		}
	}
}

func TestScrubbingIsTheSameInAnyPieces(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	word := func(least, most int) string {
		letters := make([]byte, least+random.IntN(most-least+1))
		for i := range letters {
			letters[i] = "aaab \n"[random.IntN(4+random.IntN(2)*random.IntN(3))] // so that values overlap, and repeat themselves
		}
		return string(letters)
	}
	for round := range 3000 {
		var swaps []swap
		least := []int{2, 4, 70}[round%3]
		for i := range 1 + random.IntN(4) {
			swaps = append(swaps, swap{word(least, least+6), string(rune('1' + i))})
		}
		text := ""
		for range random.IntN(8) {
			from := swaps[random.IntN(len(swaps))].from
			text += word(0, 5) + from[:min(len(from), random.IntN(2*len(from)))]
		}
		checkStream(t, text, swaps, func() int { return 1 + random.IntN(least*3) })
	}
}

func FuzzScrubber(f *testing.F) {
	f.Add("say "+value+" twice "+value, value, "made-up", uint8(3))
	f.Add("aaaaab", "aaab", "aaaa", uint8(0))
	f.Fuzz(func(t *testing.T, text, current, previous string, size uint8) {
		if checkValue(current) != nil || checkValue(previous) != nil {
			return
		}
		rec := record{SecretSpec: api.SecretSpec{Value: current}, Previous: []string{previous}}
		checkStream(t, text, rec.spellings(placeholder), func() int { return 1 + int(size) })
	})
}

func FuzzWebSocketFrames(f *testing.F) {
	f.Add(append(frame(1, []byte(value[:5])), frame(finalBit, []byte(value[5:]))...))
	f.Add([]byte{0x82, 127, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1})
	m := newMatcher([]swap{{value, placeholder}})
	f.Fuzz(func(t *testing.T, stream []byte) {
		out, _ := io.ReadAll(newFrameReader(bytes.NewReader(stream), func() *matcher { return m }))
		for rest := bytes.NewReader(out); rest.Len() > 0; {
			if _, payload := readFrame(rest); strings.Contains(payload, value) {
				t.Fatalf("a frame holds the value: %q", payload)
			}
		}
	})
}

func FuzzInjection(f *testing.F) {
	f.Add(basic("u:"+placeholder), "a=%zz&key="+placeholder)
	f.Fuzz(func(t *testing.T, header, query string) {
		s := substitution{placeholder: placeholder, value: value}
		if changed, found := s.inHeader(header); found == (changed == header) {
			t.Fatalf("%q became %q", header, changed)
		}
		if changed, found := s.inQuery(query, []string{"key"}); found == (changed == query) || strings.Count(changed, "&") != strings.Count(query, "&") {
			t.Fatalf("%q became %q", query, changed)
		}
	})
}

func BenchmarkScrub(b *testing.B) {
	noise := make([]byte, 32<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	encoded := base64.URLEncoding.EncodeToString(noise)
	rec := record{SecretSpec: api.SecretSpec{Value: "sk-made-up-" + encoded[100:140]}, Previous: []string{"sk-made-up-" + encoded[200:240]}}
	m := newMatcher(rec.spellings(placeholder))
	for name, data := range map[string][]byte{
		"binary": noise, "base64": []byte(encoded), "events": bytes.Repeat([]byte("data: {\"type\":\"delta\",\"text\":\"a task-made sentence\"}\n\n"), 600),
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				m.scrub(data, holdLastWord)
			}
		})
	}
	b.Run("prepare", func(b *testing.B) {
		for b.Loop() {
			newMatcher(rec.spellings(placeholder))
		}
	})
}
