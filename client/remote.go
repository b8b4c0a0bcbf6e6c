package client

import (
	"context"
	"net"

	"github.com/paddock-sandbox/paddock/internal/remote"
)

// Host is a daemon on another machine.
type Host struct {
	// URL is ssh://[USER@]SERVER[:PORT][/PATH/TO/paddock] or https://SERVER[:PORT].
	URL string `json:"url"`
	// Key is an operator's key, for https.
	Key string `json:"key,omitempty"`
	// CAFile holds the certificates to trust for https, in place of the system's.
	CAFile string `json:"ca_file,omitempty"`
}

// WithHost uses a daemon on another machine. A broken connection is made again by the
// next call, and a command whose caller stays away is detached rather than ended.
func WithHost(host Host) Option {
	return func(c *Client) { c.host = &host }
}

func (c *Client) openLink() error {
	address, err := remote.Parse(c.host.URL)
	if err != nil {
		return err
	}
	c.link = remote.NewLink(address)
	c.link.Key, c.link.CAFile, c.link.Passive = c.host.Key, c.host.CAFile, c.noStart
	c.dialer = c.link.Dial
	return nil
}

// IsRemote reports whether the daemon is on another machine, where this one's paths mean nothing.
func (c *Client) IsRemote() bool { return c.host != nil }

// DialDaemon opens a connection that speaks the daemon's HTTP API.
func (c *Client) DialDaemon(ctx context.Context) (net.Conn, error) { return c.dial(ctx) }
