//go:build linux

package build

import (
	"regexp"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/paddock-sandbox/paddock/api"
)

// maxExpandedBytes is for a whole build. Forty lines of ARG A=$A$A would fill any memory.
const maxExpandedBytes = 16 << 20

// maxReferences is for one text. The lexer recurses, with no bound, for each ${ that is inside another.
const maxReferences = 5000

func checkReferences(text string) error {
	if min(strings.Count(text, "$"), strings.Count(text, "{")) > maxReferences { // a line may be continued between the two
		return api.Errorf(api.Invalid, "it has ${ more than %d times", maxReferences).WithHint("Move long scripts into files, and COPY them.")
	}
	return nil
}

// replaceAll matches ${NAME//, which can repeat the rest of the word for each byte of the value.
var replaceAll = regexp.MustCompile(`\$\{([^{}/]*)//`)

// expander takes quotes away and fills variables in, as Docker does for a word.
func (p *program) expander(scope variables) instructions.SingleWordExpander {
	return p.expandWith(shell.NewLex(p.escape), scope)
}

// textExpander is expander for a here-document, in which quotes mean nothing.
func (p *program) textExpander(scope variables) instructions.SingleWordExpander {
	lexer := shell.NewLex('\\')
	lexer.SkipProcessQuotes = true
	return p.expandWith(lexer, scope)
}

func (p *program) expandWith(lexer *shell.Lex, scope variables) instructions.SingleWordExpander {
	return func(word string) (string, error) {
		if err := checkReferences(word); err != nil {
			return "", err
		}
		metered := p.meter(word, scope)
		word, _, err := lexer.ProcessWord(word, metered)
		p.expanded += len(word)
		return word, metered.outcome(err)
	}
}

// expandWords is for text that a variable may split into several words.
func (p *program) expandWords(text string, scope variables) ([]string, error) {
	if err := checkReferences(text); err != nil {
		return nil, err
	}
	metered := p.meter(text, scope)
	words, err := shell.NewLex(p.escape).ProcessWords(text, metered)
	return words, metered.outcome(err)
}

// meteredScope gives out values only while the result is sure to fit, since the lexer has no limit.
type meteredScope struct {
	variables
	replaced            map[string]bool
	bytes, factor, room float64
}

func (p *program) meter(word string, scope variables) *meteredScope {
	m := &meteredScope{variables: scope, replaced: map[string]bool{}, bytes: float64(len(word)), factor: 1, room: float64(maxExpandedBytes - p.expanded)}
	for _, match := range replaceAll.FindAllStringSubmatch(word, -1) {
		m.replaced[match[1]] = true
	}
	return m
}

func (m *meteredScope) full() bool { return m.bytes*m.factor > m.room }

func (m *meteredScope) Get(name string) (string, bool) {
	value, set := m.variables.Get(name)
	if m.bytes += float64(len(value)); m.replaced[name] {
		m.factor *= float64(len(value) + 1)
	}
	if m.full() {
		return "", set
	}
	return value, set
}

func (m *meteredScope) outcome(err error) error {
	switch {
	case m.full():
		return api.Errorf(api.Exhausted, "the variables could expand to more than 16 MiB")
	case err != nil:
		return api.Errorf(api.Invalid, "%w", err)
	}
	return nil
}
