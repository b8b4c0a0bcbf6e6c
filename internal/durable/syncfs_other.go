//go:build !linux

package durable

func flushFileSystem(string) bool { return false }
