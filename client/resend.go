package client

import (
	"errors"
	"net/http"
	"net/url"
	"syscall"
	"time"
)

const (
	maxResends  = 3
	resendDelay = 20 * time.Millisecond
)

// send makes a request, and makes it again if a daemon died without reading it.
// A killed daemon's socket takes connections for a moment longer.
func (c *Client) send(request *http.Request) (*http.Response, error) {
	for resends := 0; ; resends++ {
		reply, err := c.http.Do(request)
		if wrapper, ok := errors.AsType[*url.Error](err); ok {
			err = wrapper.Err // the URL is made up, and tells a user nothing
		}
		if err == nil || resends == maxResends || !c.wasNotRead(err) || request.Body != nil && request.GetBody == nil {
			return reply, err
		}
		if err := sleep(request.Context(), resendDelay); err != nil {
			return nil, err
		}
		request = request.Clone(request.Context())
		if request.GetBody != nil {
			if request.Body, err = request.GetBody(); err != nil {
				return nil, err
			}
		}
	}
}

// wasNotRead relies on a Unix socket, which is reset only if it is closed with
// data unread. A daemon that read all of a request may have acted on it.
func (c *Client) wasNotRead(err error) bool {
	return c.dialer == nil && (errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE))
}
