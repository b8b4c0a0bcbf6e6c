//go:build linux

package e2b

import (
	"sync"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Signers finds the sandbox of a signed URL, which names none. Anyone can ask, so
// a search costs one short hash for each sandbox, and only one runs at a time.
type Signers struct {
	Manager *sandbox.Manager

	mu     sync.Mutex
	tokens map[string]string // by sandbox
}

// Authorize is like the function of that name. Signs must compare in constant time.
func (s *Signers) Authorize(signs func(token string) bool) (Access, error) {
	id, token := s.find(signs)
	if id == "" {
		return Access{}, ErrBadToken
	}
	return Authorize(s.Manager, id, token)
}

// Find returns the id of the sandbox whose token signs, whether or not it can be reached.
func (s *Signers) Find(signs func(token string) bool) string {
	id, _ := s.find(signs)
	return id
}

func (s *Signers) find(signs func(token string) bool) (foundID, foundToken string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ids := s.Manager.IDs()
	if s.tokens == nil || len(s.tokens) > 2*len(ids) {
		s.tokens = map[string]string{} // most are of sandboxes that have gone
	}
	for _, id := range ids {
		if token := s.tokenOf(id); token != "" && signs(token) {
			foundID, foundToken = id, token
		}
	}
	return foundID, foundToken
}

func (s *Signers) tokenOf(id string) string {
	token, known := s.tokens[id]
	if known {
		return token
	}
	t, err := s.Manager.Tenant(id)
	if err != nil {
		return ""
	}
	state, ok := stateOf(t)
	if ok {
		s.tokens[id] = state.Token
	}
	return s.tokens[id]
}
