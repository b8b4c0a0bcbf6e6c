//go:build linux

package secret

import "io"

// Redacting returns a writer for a log, which takes every stored value out of
// each write. Package net/http logs the bytes that a server sends out of turn,
// and those may be an echo.
func (s *Store) Redacting(log io.Writer) io.Writer { return redactor{s, log} }

type redactor struct {
	store *Store
	log   io.Writer
}

func (r redactor) Write(line []byte) (int, error) {
	var swaps []swap
	for _, e := range r.store.all() {
		if rec := e.current(); rec != nil {
			swaps = append(swaps, rec.spellings("[secret]")...)
		}
	}
	clean, _ := newMatcher(swaps).scrub(line, holdNothing)
	if _, err := r.log.Write(clean); err != nil {
		return 0, err
	}
	return len(line), nil
}
