//go:build !linux

package durable

import "errors"

// FlushAll fails, since only Linux can flush one file system.
func FlushAll(string) error { return errors.ErrUnsupported }
