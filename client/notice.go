package client

import (
	"context"
	"net/http/httptrace"
	"net/textproto"
	"net/url"

	"github.com/paddock-sandbox/paddock/api"
)

// WithNotices returns a context whose calls pass on what the user should be told:
// why a call is waiting, or that a sandbox woke without its memory.
func WithNotices(ctx context.Context, tell func(notice string)) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		Got1xxResponse: func(_ int, header textproto.MIMEHeader) error {
			if notice, err := url.QueryUnescape(header.Get(api.NoticeHeader)); err == nil && notice != "" {
				tell(notice)
			}
			return nil
		},
	})
}
