//go:build linux

package daytona

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/adapter"
	"github.com/paddock-sandbox/paddock/internal/e2b"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

// grepMatch is one line of grep's output: a name, a NUL, a number and the text.
var grepMatch = regexp.MustCompile(`([^\x00]+)\x00([0-9]+):(.*)\n`)

// The tools get the absolute path that stat gives, which cannot be taken for an option.

func searchNames(c *call) (any, error) {
	top, err := stat(c, c.Query("path"))
	if err != nil {
		return nil, err
	}
	output, err := tool(c, "root", 0, "find", "-H", top.Path, "-name", c.Query("pattern"), "-print0")
	return object{"files": append([]string{}, strings.FieldsFunc(output, func(r rune) bool { return r == 0 })...)}, err
}

func searchText(c *call) (any, error) {
	top, err := stat(c, c.Query("path"))
	if err != nil {
		return nil, err
	}
	output, err := tool(c, "root", 1, "grep", "-rnHIFZ", "-e", c.Query("pattern"), "--", top.Path)
	matches := grepMatch.FindAllStringSubmatch(output, wire.MaxEntries+1)
	if len(matches) > wire.MaxEntries {
		return nil, api.Errorf(api.Invalid, "more than %d lines match", wire.MaxEntries)
	}
	return adapter.Each(matches, func(match []string) object {
		line, _ := strconv.Atoi(match[2]) // these are digits
		return object{"file": match[1], "line": line, "content": match[3]}
	}), err
}

func replaceText(c *call) (any, error) {
	var request struct {
		Files             []string
		Pattern, NewValue string
	}
	if err := c.Read(&request); err != nil {
		return nil, err
	}
	if request.Pattern == "" || len(request.Files) > maxListed {
		return nil, api.Errorf(api.Invalid, "give a pattern, and up to %d files", maxListed)
	}
	return adapter.Each(request.Files, func(name string) object {
		if err := replaceIn(c, fileAt(c, name), request.Pattern, request.NewValue); err != nil {
			_, message := e2b.Explain(c.R, err)
			return object{"file": name, "success": false, "error": message}
		}
		return object{"file": name, "success": true}
	}), nil
}

func replaceIn(c *call, file wire.File, old, with string) error {
	text, err := readFile(c, file)
	count := strings.Count(text, old)
	switch {
	case err != nil || count == 0:
		return err
	case len(text)+count*(len(with)-len(old)) > adapter.MaxHeld:
		return api.Errorf(api.Invalid, "the file would be longer than %d MiB", adapter.MaxHeld>>20)
	}
	return writeFile(c, file, strings.NewReader(strings.ReplaceAll(text, old, with)))
}
