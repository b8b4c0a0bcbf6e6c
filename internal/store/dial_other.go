//go:build !linux

package store

import "syscall"

func boundSilence(string, string, syscall.RawConn) error { return nil }
