//go:build linux

package secret

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

const maxTokenReplyBytes = 1 << 20

// oauthErrors are the codes of RFC 6749. Nothing else that a server says is repeated.
var oauthErrors = []string{"invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "unsupported_grant_type", "invalid_scope"}

type tokenReply struct {
	AccessToken  string      `json:"access_token"`
	RefreshToken string      `json:"refresh_token"`
	ExpiresIn    json.Number `json:"expires_in"`
	Error        string      `json:"error"`
}

// refreshLogin returns rec with new tokens. It follows no redirect.
func (s *Store) refreshLogin(ctx context.Context, rec *record) (*record, error) {
	if s.Upstream == nil {
		return nil, errors.New("the daemon has no way to reach a token server")
	}
	request, err := refreshRequest(ctx, rec.OAuth)
	if err != nil {
		return nil, err
	}
	response, err := s.Upstream.RoundTrip(request)
	if err != nil {
		return nil, newMatcher(rec.spellings("[secret]")).scrubError(err)
	}
	defer response.Body.Close()
	reply, err := readTokenReply(response)
	if err != nil {
		return nil, err
	}
	login := *rec.OAuth
	login.RefreshToken, login.ExpiresAt = cmp.Or(reply.RefreshToken, login.RefreshToken), jwtExpiry(reply.AccessToken)
	if seconds, err := reply.ExpiresIn.Float64(); err == nil && seconds > 0 {
		login.ExpiresAt = s.now().Add(time.Duration(min(seconds, 1e9) * float64(time.Second)))
	}
	// A token that comes already lapsed, as by a wrong clock, must not cost a refresh for each request.
	if !login.ExpiresAt.IsZero() && !login.ExpiresAt.After(s.now()) {
		login.ExpiresAt = s.now().Add(tokenMargin)
	}
	next := rec.withValue(reply.AccessToken, s.now())
	next.OAuth = &login
	return next, nil
}

func refreshRequest(ctx context.Context, login *api.OAuth) (*http.Request, error) {
	fields, form := map[string]string{}, url.Values{}
	for name, value := range map[string]string{
		"grant_type": "refresh_token", "refresh_token": login.RefreshToken,
		"client_id": login.ClientID, "client_secret": login.ClientSecret, "scope": login.Scope,
	} {
		if value != "" {
			fields[name], form[name] = value, []string{value}
		}
	}
	body, kind := []byte(form.Encode()), "application/x-www-form-urlencoded"
	if login.JSON {
		body, _ = json.Marshal(fields) // strings always encode
		kind = "application/json"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, login.TokenURL, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", kind)
	request.Header.Set("Accept", "application/json")
	request.Header.Set("Accept-Encoding", "identity")
	return request, nil
}

func readTokenReply(response *http.Response) (reply tokenReply, _ error) {
	err := json.NewDecoder(io.LimitReader(response.Body, maxTokenReplyBytes)).Decode(&reply)
	switch {
	case slices.Contains(oauthErrors, reply.Error):
		return reply, fmt.Errorf("the token server answered %d, %s", response.StatusCode, reply.Error)
	case response.StatusCode != http.StatusOK:
		return reply, fmt.Errorf("the token server answered %d", response.StatusCode)
	case err != nil, checkValue(reply.AccessToken) != nil, reply.RefreshToken != "" && checkValue(reply.RefreshToken) != nil:
		return reply, errors.New("the token server's reply holds no usable token")
	}
	return reply, nil
}

// jwtExpiry is zero for a token that is not a JWT, or names no expiry.
func jwtExpiry(token string) time.Time {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return time.Time{}
	}
	var claims struct {
		Exp float64 `json:"exp"`
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(payload, &claims) != nil || claims.Exp <= 0 || claims.Exp > 1e11 {
		return time.Time{}
	}
	return time.Unix(int64(claims.Exp), 0).UTC()
}
