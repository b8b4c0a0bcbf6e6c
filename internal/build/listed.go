//go:build linux

package build

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"github.com/paddock-sandbox/paddock/api"
)

// listedStep turns an entry of a request's Steps into the instruction that it stands for.
func listedStep(listed api.BuildStep, index int, archive Archive) (step, error) {
	s := step{literal: true, noCache: listed.NoCache, archive: archive}
	s.where = cmp.Or(listed.Title, fmt.Sprintf("step %d", index+1))
	kinds := 0
	is := func(command instructions.Command, text string) {
		kinds++
		s.command, s.text = command, cmp.Or(listed.Title, text)
	}
	if len(listed.Run) > 0 {
		s.user = listed.User
		is(&instructions.RunCommand{ShellDependantCmdLine: instructions.ShellDependantCmdLine{CmdLine: listed.Run}}, "RUN "+strings.Join(listed.Run, " "))
	} else if listed.User != "" {
		is(&instructions.UserCommand{User: listed.User}, "USER "+listed.User)
	}
	if c := listed.Copy; c != nil {
		if len(c.Sources) == 0 || c.Dest == "" {
			return s, s.fail(api.Errorf(api.Invalid, "a copy needs sources and a destination"))
		}
		if _, err := parseMode(c.Mode); err != nil {
			return s, s.fail(err)
		}
		s.usesContext = archive == nil
		paths := instructions.SourcesAndDest{SourcePaths: c.Sources, DestPath: c.Dest}
		is(&instructions.CopyCommand{SourcesAndDest: paths, Chown: c.Owner, Chmod: c.Mode}, "COPY "+strings.Join(c.Sources, " ")+" "+c.Dest)
	}
	if len(listed.Env) > 0 {
		command, names := &instructions.EnvCommand{}, []string{"ENV"}
		for _, pair := range listed.Env {
			name, value, found := strings.Cut(pair, "=")
			if !found || name == "" {
				return s, s.fail(api.Errorf(api.Invalid, "the variable %.40q is not NAME=value", pair))
			}
			command.Env, names = append(command.Env, instructions.KeyValuePair{Key: name, Value: value}), append(names, name)
		}
		s.expandText = listed.Expand
		is(command, strings.Join(names, " "))
	}
	if len(listed.Labels) > 0 {
		command, names := &instructions.LabelCommand{}, slices.Sorted(maps.Keys(listed.Labels))
		for _, name := range names {
			command.Labels = append(command.Labels, instructions.KeyValuePair{Key: name, Value: listed.Labels[name]})
		}
		is(command, "LABEL "+strings.Join(names, " "))
	}
	if listed.Workdir != "" {
		is(&instructions.WorkdirCommand{Path: listed.Workdir}, "WORKDIR "+listed.Workdir)
	}
	if kinds != 1 {
		return s, s.fail(api.Errorf(api.Invalid, "a step does exactly one thing, and this does %d", kinds))
	}
	return s, nil
}
