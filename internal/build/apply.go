//go:build linux

package build

import (
	"cmp"
	"context"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"github.com/paddock-sandbox/paddock/api"
)

var portPattern = regexp.MustCompile(`^(\d{1,5})(?:-(\d{1,5}))?(?:/(tcp|udp|sctp))?$`)

// apply carries out one step.
func (r *run) apply(ctx context.Context, s *state, next step) error {
	if err := r.expand(s, next); err != nil {
		return api.Errorf(api.Invalid, "%w", err)
	}
	switch c := next.command.(type) {
	case *instructions.RunCommand:
		return r.execute(ctx, s, next, c)
	case *instructions.CopyCommand:
		return r.copyStep(ctx, s, next, copySpec{SourcesAndDest: c.SourcesAndDest, From: c.From, Chown: c.Chown, Chmod: c.Chmod})
	case *instructions.AddCommand:
		if err := checkAdd(c); err != nil { // a variable may have held a URL
			return err
		}
		return r.copyStep(ctx, s, next, copySpec{SourcesAndDest: c.SourcesAndDest, Chown: c.Chown, Chmod: c.Chmod, Unpack: c.Unpack == nil || *c.Unpack})
	case *instructions.WorkdirCommand:
		s.config.WorkingDir = s.absolute(c.Path)
		return r.makeWorkdir(ctx, s, next)
	case *instructions.ArgCommand:
		for _, arg := range c.Args {
			if err := r.declare(&s.args, arg, s.scope()); err != nil {
				return err
			}
		}
	case *instructions.ExposeCommand:
		return s.expose(r.program, c.Ports)
	default:
		s.configure(c)
	}
	return nil
}

// expand fills the variables into an instruction. A command line is left to the shell.
func (r *run) expand(s *state, next step) error {
	words := r.expander(s.scope())
	if next.expandText {
		words = r.textExpander(s.scope())
	} else if _, isArg := next.command.(*instructions.ArgCommand); isArg || next.literal {
		return nil
	}
	if c, ok := next.command.(instructions.SupportsSingleWordExpansion); ok {
		if err := c.Expand(words); err != nil {
			return err
		}
	}
	if c, ok := next.command.(instructions.SupportsSingleWordExpansionRaw); ok {
		return c.ExpandRaw(r.textExpander(s.scope()))
	}
	return nil
}

// configure carries out the instructions that only change a setting.
func (s *state) configure(command instructions.Command) {
	config := &s.config
	switch c := command.(type) {
	case *instructions.EnvCommand:
		for _, pair := range c.Env {
			(*variables)(&config.Env).set(pair.Key, pair.Value)
		}
	case *instructions.LabelCommand:
		for _, pair := range c.Labels {
			put(&config.Labels, pair.Key, pair.Value)
		}
	case *instructions.MaintainerCommand:
		put(&config.Labels, "maintainer", c.Maintainer)
	case *instructions.UserCommand:
		config.User = c.User
	case *instructions.ShellCommand:
		config.Shell = c.Shell
	case *instructions.CmdCommand:
		config.Cmd, s.ownCmd = s.commandLine(c.ShellDependantCmdLine), true
	case *instructions.EntrypointCommand:
		if config.Entrypoint = s.commandLine(c.ShellDependantCmdLine); !s.ownCmd {
			config.Cmd = nil
		}
	case *instructions.VolumeCommand:
		for _, volume := range c.Volumes {
			put(&config.Volumes, volume, struct{}{})
		}
	case *instructions.StopSignalCommand:
		config.StopSignal = c.Signal
	case *instructions.HealthCheckCommand:
		h := c.Health
		config.Healthcheck = &v1.HealthConfig{Test: h.Test, Interval: h.Interval, Timeout: h.Timeout, StartPeriod: h.StartPeriod, Retries: h.Retries}
	}
}

func (s *state) commandLine(line instructions.ShellDependantCmdLine) []string {
	if !line.PrependShell {
		return line.CmdLine
	}
	program := s.config.Shell
	if len(program) == 0 {
		program = []string{"/bin/sh", "-c"}
	}
	return append(slices.Clone(program), strings.Join(line.CmdLine, " "))
}

func (s *state) expose(p *program, ports []string) error {
	words, err := p.expandWords(strings.Join(ports, " "), s.scope())
	if err != nil {
		return err
	}
	for _, word := range words {
		// Docker takes HOST:PORT, and ignores the first part.
		parts := portPattern.FindStringSubmatch(strings.ToLower(word[strings.LastIndex(word, ":")+1:]))
		var first, last int
		if parts != nil {
			first, _ = strconv.Atoi(parts[1])
			last, _ = strconv.Atoi(cmp.Or(parts[2], parts[1]))
		}
		if parts == nil || last < first || last > 65535 {
			return api.Errorf(api.Invalid, "%.100q is not a port", word).WithHint("Write it like 80, 53/udp or 8000-8010.")
		}
		for port := first; port <= last; port++ {
			put(&s.config.ExposedPorts, strconv.Itoa(port)+"/"+cmp.Or(parts[3], "tcp"), struct{}{})
		}
	}
	return nil
}

// absolute takes a path as from the working folder.
func (s *state) absolute(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join("/", s.config.WorkingDir, name)
}
