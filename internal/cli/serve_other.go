//go:build !linux

package cli

import "github.com/paddock-sandbox/paddock/api"

func become(string, ...string) error {
	return api.Errorf(api.Unsupported, "the server runs on Linux only")
}
