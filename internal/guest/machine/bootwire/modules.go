package bootwire

import (
	"fmt"
	"slices"
	"strings"
)

const (
	// KernelDir is where the disk has the two files below.
	KernelDir = "/.paddock/kernel"
	// ModulePack is all of the kernel's modules, one after another.
	ModulePack = "modules"
	// ModuleIndex has an IndexLine for each.
	ModuleIndex = "index"
)

// Module is a part of ModulePack.
type Module struct {
	Name         string
	Offset, Size int64
}

// IndexLine says which modules to load, in order, for any of the aliases.
func IndexLine(aliases []string, modules []Module) string {
	line := strings.Join(aliases, " ")
	for _, m := range modules {
		line += fmt.Sprintf("\t%s %d %d", m.Name, m.Offset, m.Size)
	}
	return line + "\n"
}

// FindModules returns those to load for a name or an alias, in order.
func FindModules(index, wanted string) (modules []Module) {
	wanted = strings.ReplaceAll(wanted, "-", "_")
	for line := range strings.Lines(index) {
		if !strings.Contains(line, wanted) {
			continue
		}
		fields := strings.Split(line, "\t")
		if !slices.Contains(strings.Fields(fields[0]), wanted) {
			continue
		}
		for _, field := range fields[1:] {
			var m Module
			if _, err := fmt.Sscan(field, &m.Name, &m.Offset, &m.Size); err == nil {
				modules = append(modules, m)
			}
		}
	}
	return modules
}
