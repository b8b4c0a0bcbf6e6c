package mcp

import (
	"fmt"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/tail"
)

// A model is shown this much of any text. The end of an output is usually what matters.
const (
	headBytes = 10_000
	tailBytes = 20_000
)

// clip keeps the start and the end of a stream that may be endless.
type clip struct {
	mu   sync.Mutex
	head []byte
	tail tail.Buffer
	// advice says how to see what was cut.
	advice string
}

func newClip(advice string) *clip { return &clip{tail: tail.Buffer{Limit: tailBytes}, advice: advice} }

func (c *clip) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	room := min(headBytes-len(c.head), len(data))
	c.head = append(c.head, data[:room]...)
	_, _ = c.tail.Write(data[room:]) // it cannot fail
	return len(data), nil
}

func (c *clip) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	end, dropped := c.tail.Read()
	if dropped > 0 {
		end = fmt.Sprintf("\n[%d bytes were cut here.%s]\n%s", dropped, c.advice, end)
	}
	return strings.ToValidUTF8(string(c.head)+end, "\uFFFD")
}

// Lines is String, with its last line ended.
func (c *clip) Lines() string {
	text := c.String()
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return text
}

func clipped(text string) string {
	c := newClip("")
	_, _ = c.Write([]byte(text))
	return c.String()
}
