package config

import (
	"fmt"
	"path"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
)

// Volume needs approval in a project's file, since a volume holds other projects' data.
var Volume = &Key{Name: "volume", Usage: "mount a volume: `NAME:PATH`, or NAME:PATH:ro", List: true, parse: parseVolume}

// BuiltInImages are those of package recipe, which the command line does not link.
var BuiltInImages = []string{"base", "base-minimal", "code-interpreter-v1", "desktop"}

// The daemon's keys for images.
var (
	// Registry serves the names that have none of their own. "none" turns that off.
	Registry   = &Key{Name: "registry", parse: parseWord}
	ImageLimit = &Key{Name: "image-limit", parse: parseSize, fallback: "32G"}
	// ImageBudget is the disk that pulled images may take before unused ones go. Zero keeps all.
	ImageBudget = &Key{Name: "image-budget", parse: parseSizeOrZero, fallback: "50G"}
	// BaseFrom is "apt", a Debian image's name, or "auto": apt on a Debian machine.
	BaseFrom = &Key{Name: "base-from", parse: parseWord, fallback: "auto"}
)

func parseVolume(text, _ string) (string, error) {
	mount := splitVolume(text)
	if mount.Name == "" || !path.IsAbs(string(mount.Target)) || strings.Contains(string(mount.Target), ":") {
		return "", fmt.Errorf("%q is not NAME:PATH or NAME:PATH:ro, with an absolute PATH", text)
	}
	if strings.ContainsAny(mount.Name, "/~") || mount.Name[0] == '.' {
		return "", fmt.Errorf("%q is a path, not a volume's name; --share shows a folder of the host", mount.Name)
	}
	return text, nil
}

func splitVolume(text string) api.VolumeMount {
	rest, readOnly := strings.CutSuffix(text, ":ro")
	if !readOnly {
		rest = strings.TrimSuffix(rest, ":rw")
	}
	name, target, _ := strings.Cut(rest, ":")
	return api.VolumeMount{Name: name, Target: api.Text(target), ReadOnly: readOnly}
}

// Volumes returns the mounts that the settings ask for.
func (s Settings) Volumes() (mounts []api.VolumeMount) {
	for _, text := range s.All(Volume) {
		mounts = append(mounts, splitVolume(text))
	}
	return mounts
}

// Size reads a size such as 512M.
func Size(text string) (int64, error) { return sizeBytes(text) }
