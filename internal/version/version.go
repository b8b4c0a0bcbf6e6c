// Package version says which build of Paddock this is.
package version

// Version is set by the Makefile.
var Version = "dev"
