//go:build linux

package secret

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// substitution puts a value where its placeholder stands.
type substitution struct {
	placeholder, value string
	// basic holds the Basic credentials that were made, and those they were made from.
	basic []swap
}

// apply changes the declared headers and parameters of a request, and reports
// whether the placeholder stood in any. With the placeholder as the value, it only looks.
func (s *substitution) apply(request *http.Request, rec *record) (found bool) {
	for _, name := range rec.headers() {
		for i, text := range request.Header[name] {
			if changed, ok := s.inHeader(text); ok {
				request.Header[name][i], found = changed, true
				break
			}
		}
	}
	if changed, ok := s.inQuery(request.URL.RawQuery, rec.Query); ok {
		request.URL.RawQuery, found = changed, true
	}
	return found
}

// replace changes one occurrence. No service needs a key twice under one name,
// and a guest could otherwise turn a small request into a huge one.
func (s *substitution) replace(text string) (string, bool) {
	before, after, found := strings.Cut(text, s.placeholder)
	if !found {
		return text, false
	}
	return before + s.value + after, true
}

func (s *substitution) inHeader(text string) (string, bool) {
	if changed, ok := s.replace(text); ok {
		return changed, true
	}
	scheme, encoded, _ := strings.Cut(text, " ")
	if !strings.EqualFold(scheme, "Basic") {
		return text, false
	}
	encoded = strings.TrimSpace(encoded)
	credentials, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
	if err != nil {
		return text, false
	}
	user, password, hasPassword := strings.Cut(string(credentials), ":")
	user, inUser := s.replace(user)
	password, inPassword := s.replace(password)
	if !inUser && !inPassword {
		return text, false
	}
	if hasPassword {
		user += ":" + password
	}
	changed := base64.StdEncoding.EncodeToString([]byte(user))
	s.basic = append(s.basic, swap{changed, encoded})
	return scheme + " " + changed, true
}

// inQuery leaves the order and the spelling of the other parameters as they are.
func (s *substitution) inQuery(query string, declared []string) (_ string, found bool) {
	if len(declared) == 0 {
		return query, false
	}
	pairs := strings.Split(query, "&")
	for i, pair := range pairs {
		rawName, rawValue, _ := strings.Cut(pair, "=")
		name, badName := url.QueryUnescape(rawName)
		value, badValue := url.QueryUnescape(rawValue)
		if badName != nil || badValue != nil || !slices.Contains(declared, name) {
			continue
		}
		if changed, ok := s.replace(value); ok {
			pairs[i], found = rawName+"="+url.QueryEscape(changed), true
			declared = slices.DeleteFunc(slices.Clone(declared), func(other string) bool { return other == name })
		}
	}
	return strings.Join(pairs, "&"), found
}
