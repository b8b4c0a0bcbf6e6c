//go:build linux

package build

import (
	"cmp"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image/imagestore"
)

var (
	// standardSyntax matches Docker's own front end, whose parser is built in. Nothing is fetched for it.
	standardSyntax   = regexp.MustCompile(`^([\w.:-]+/)*docker/dockerfile(-upstream)?([:@].*)?$`)
	parseErrorPrefix = regexp.MustCompile(`^dockerfile parse error on line \d+: `)
	remoteSource     = regexp.MustCompile(`^([a-z+]+://|git@)`)
)

func unsupported(format string, args ...any) *api.Error {
	return api.Errorf(api.Unsupported, "%s is not supported", fmt.Sprintf(format, args...))
}

func checkPlatform(platform string) error {
	own := "linux/" + runtime.GOARCH
	if platform == "" || platform == runtime.GOARCH || strings.HasPrefix(platform+"/", own+"/") {
		return nil
	}
	return unsupported("the platform %.100q", platform).WithHint("This machine builds for %s.", own)
}

func checkImageName(name string) error {
	switch name {
	case "":
		return api.Errorf(api.Invalid, "the image's name is empty").WithHint("Give its ARG a default before the first FROM, or pass --build-arg.")
	case api.HostImage:
		return unsupported("building on this machine's own programs").WithHint("Start from base, or another image.")
	}
	_, err := imagestore.NormalName(name)
	return err
}

// checkStep refuses what cannot be built, and notes what the step reads.
func (p *program) checkStep(s *step, later []instructions.Stage) error {
	switch c := s.command.(type) {
	case *instructions.RunCommand:
		return p.checkRun(s, c, later)
	case *instructions.CopyCommand:
		if c.Parents || len(c.ExcludePatterns) > 0 {
			return unsupported("COPY with --parents or --exclude").WithHint("Name each source, or use .dockerignore.")
		}
		if len(c.SourcePaths) == 0 {
			return checkMode(c.Chmod)
		}
		return cmp.Or(checkMode(c.Chmod), p.noteSource(s, c.From, later))
	case *instructions.AddCommand:
		s.usesContext = len(c.SourcePaths) > 0
		return cmp.Or(checkAdd(c), checkMode(c.Chmod))
	case *instructions.ArgCommand:
		for _, arg := range c.Args {
			p.declared[arg.Key] = true
		}
	case *instructions.EnvCommand, *instructions.LabelCommand, *instructions.MaintainerCommand, *instructions.WorkdirCommand,
		*instructions.UserCommand, *instructions.ShellCommand, *instructions.CmdCommand, *instructions.EntrypointCommand,
		*instructions.ExposeCommand, *instructions.VolumeCommand, *instructions.StopSignalCommand, *instructions.HealthCheckCommand:
	default:
		return unsupported("%s", strings.ToUpper(c.Name()))
	}
	return nil
}

// checkMode leaves a mode with a variable for when that is known.
func checkMode(text string) error {
	if strings.ContainsAny(text, `$"'`) {
		return nil
	}
	_, err := parseMode(text)
	return err
}

func checkAdd(c *instructions.AddCommand) error {
	switch {
	case slices.ContainsFunc(c.SourcePaths, func(source string) bool { return remoteSource.MatchString(strings.Trim(source, `"'`)) }):
		return unsupported("ADD of a URL").WithHint("Fetch it in a RUN, and let that through with --allow HOST.")
	case c.Checksum != "" || c.KeepGitDir != nil || len(c.ExcludePatterns) > 0:
		return unsupported("ADD with --checksum, --keep-git-dir or --exclude")
	}
	return nil
}

func (p *program) checkRun(s *step, c *instructions.RunCommand, later []instructions.Stage) error {
	switch {
	case instructions.GetNetwork(c) == instructions.NetworkHost:
		return unsupported("RUN --network=host").WithHint("Let the build reach what it needs with --allow.")
	case instructions.GetSecurity(c) == instructions.SecurityInsecure:
		return unsupported("RUN --security=insecure")
	case len(instructions.GetDevices(c)) > 0:
		return unsupported("RUN --device")
	}
	// Mounts are parsed as they are expanded. For now a variable stands for a value that suits most options.
	err := c.Expand(func(word string) (string, error) {
		if strings.Contains(word, "$") {
			return "0", nil
		}
		return p.expander(nil)(word)
	})
	if err != nil {
		return api.Errorf(api.Invalid, "%w", err)
	}
	for _, mount := range instructions.GetMounts(c) {
		if err := checkMount(mount); err != nil {
			return err
		}
		if mount.Type == instructions.MountTypeBind {
			if err := p.noteSource(s, mount.From, later); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkMount(mount *instructions.Mount) error {
	switch mount.Type {
	case instructions.MountTypeSecret:
		return nil
	case instructions.MountTypeCache:
		if mount.From != "" {
			return unsupported("a cache mount with from")
		}
	case instructions.MountTypeTmpfs:
		if mount.SizeLimit > 0 {
			return unsupported("a tmpfs mount with a size").WithHint("Leave it out. The build's --disk limits it.")
		}
	case instructions.MountTypeBind:
	default:
		return unsupported("a mount of type %s", mount.Type).WithHint("Use HTTPS, with a token from --secret.")
	}
	if mount.Target == "" {
		return api.Errorf(api.Invalid, "the mount has no target")
	}
	return nil
}
