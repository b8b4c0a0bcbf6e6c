package hostgit

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Setting is one value of git's configuration. In its key, the section and the
// name are in lower case.
type Setting struct {
	Key, Value string
	// Local says that it is the repository's own, rather than the user's or the machine's.
	Local bool
	// File is where it is written, if in a file.
	File string
	// Doubtful marks a value from an included file that a guest could have written.
	Doubtful bool
}

// Config is a list of settings, of which the last counts.
type Config []Setting

// UserConfig reads the configuration that holds outside any repository.
func UserConfig(ctx context.Context, project string) (Config, error) {
	program, err := findGit(project)
	if err != nil {
		return nil, err
	}
	return readConfig(ctx, runner(program, os.TempDir(), environment(true, "GIT_DIR="+os.DevNull)), nil, project)
}

func readConfig(ctx context.Context, git Git, repo *Repo, project string) (Config, error) {
	out, err := git.Output(ctx, "", "config", "--list", "-z", "--show-scope", "--show-origin")
	if err != nil {
		return nil, err
	}
	var config Config
	for fields := range slices.Chunk(strings.Split(out, "\x00"), 3) {
		if len(fields) < 3 || fields[0] == "command" && !strings.HasPrefix(fields[2], "user.") {
			continue
		}
		setting := Setting{Local: fields[0] == "local" || fields[0] == "worktree"}
		var hasValue bool
		if setting.Key, setting.Value, hasValue = strings.Cut(fields[2], "\n"); !hasValue {
			setting.Value = "true"
		}
		if file, ok := strings.CutPrefix(fields[1], "file:"); ok {
			setting.File = filepath.Clean(file)
			_, inProject := Within(project, setting.File)
			isOwn := repo != nil && (setting.File == filepath.Join(repo.CommonDir, "config") ||
				setting.File == filepath.Join(repo.GitDir, "config.worktree"))
			setting.Doubtful = !isOwn && (setting.Local || inProject)
		}
		config = append(config, setting)
	}
	return config, nil
}

// Get returns a key's value, passing over doubtful ones.
func (c Config) Get(key string) string {
	for _, setting := range slices.Backward(c) {
		if setting.Key == key && !setting.Doubtful {
			return setting.Value
		}
	}
	return ""
}

// Path returns a key's value as a path, which is relative to dir unless it says otherwise.
func (c Config) Path(key, dir string) string { return ExpandPath(c.Get(key), dir) }

// ExpandPath makes a path from git's configuration absolute.
func ExpandPath(path, dir string) string {
	if path == "" {
		return ""
	}
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		home, _ := os.UserHomeDir()
		return filepath.Join(home, rest)
	}
	return resolve(dir, path)
}

// Format returns the settings without which the repository's objects cannot be read.
func (c Config) Format() Config {
	if format := c.Get("extensions.objectformat"); format != "" && format != "sha1" {
		return Config{{Key: "core.repositoryformatversion", Value: "1"}, {Key: "extensions.objectformat", Value: format}}
	}
	return Config{{Key: "core.repositoryformatversion", Value: "0"}}
}

// IsPartial reports whether the repository is a partial clone, which may lack objects.
func (c Config) IsPartial() bool {
	return slices.ContainsFunc(c, func(s Setting) bool {
		section, _, name := s.Split()
		return s.Key == "extensions.partialclone" || section == "remote" && name == "promisor" && s.Value != "false"
	})
}

// Split takes a key such as remote.origin.url apart. The middle may be empty.
func (s Setting) Split() (section, subsection, name string) {
	section, rest, _ := strings.Cut(s.Key, ".")
	dot := strings.LastIndexByte(rest, '.')
	return section, rest[:max(dot, 0)], rest[dot+1:]
}

var (
	valueEscaper      = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	subsectionEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)
)

// Encode returns the text of a configuration file.
func (c Config) Encode() []byte {
	var out []byte
	var last string
	for _, setting := range c {
		section, subsection, name := setting.Split()
		if subsection != "" {
			section += ` "` + subsectionEscaper.Replace(subsection) + `"`
		}
		if section != last {
			out, last = fmt.Appendf(out, "[%s]\n", section), section
		}
		value := valueEscaper.Replace(setting.Value)
		if value != strings.TrimSpace(value) || strings.ContainsAny(value, "#;\t\r") {
			value = `"` + value + `"`
		}
		out = fmt.Appendf(out, "\t%s = %s\n", name, value)
	}
	return out
}
