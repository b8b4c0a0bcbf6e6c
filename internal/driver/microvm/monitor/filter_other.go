//go:build linux && !amd64

package monitor

import "errors"

func restrictSyscalls(jailConfig) error { return errors.ErrUnsupported }
