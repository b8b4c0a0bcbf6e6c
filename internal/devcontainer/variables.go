package devcontainer

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
)

var variablePattern = regexp.MustCompile(`\$\{(\w+)(?::([^:}]*))?(?::([^}]*))?\}`)

// maxNotices is more than anyone reads.
const maxNotices = 100

// variables fills in the file's ${...}.
type variables struct {
	local   Local
	notices []string
}

func (v *variables) notef(format string, args ...any) {
	if notice := fmt.Sprintf(format, args...); len(v.notices) < maxNotices && !slices.Contains(v.notices, notice) {
		v.notices = append(v.notices, notice)
	}
}

// fill leaves a variable of the container for the shell.
func (v *variables) fill(text string) string {
	return v.replace(text, func(plain string) string { return plain })
}

// fillForImage returns a value for an api.BuildStep with Expand.
func (v *variables) fillForImage(text string) string {
	return v.replace(text, strings.NewReplacer(`\`, `\\`, `$`, `\$`, `}`, `\}`).Replace)
}

func (v *variables) replace(text string, quote func(string) string) string {
	var out strings.Builder
	for {
		at := variablePattern.FindStringIndex(text)
		if at == nil {
			return out.String() + quote(text)
		}
		parts := variablePattern.FindStringSubmatch(text[at[0]:at[1]])
		out.WriteString(quote(text[:at[0]]))
		if text = text[at[1]:]; parts[1] == "containerEnv" {
			out.WriteString("${" + parts[2] + ":-" + quote(parts[3]) + "}")
		} else {
			out.WriteString(quote(v.value(parts[0], parts[1], parts[2], parts[3])))
		}
	}
}

func (v *variables) value(whole, kind, name, fallback string) string {
	switch kind {
	case "localEnv", "env":
		value, named := v.local.Env[name]
		if !named {
			v.notef("${localEnv:%.100s} counts as unset; to store your value in the image, add --local-env %.100[1]s", name)
		}
		if value == nil {
			return fallback
		}
		return *value
	case "containerWorkspaceFolder", "localWorkspaceFolder":
		return api.WorkspaceDir
	case "containerWorkspaceFolderBasename":
		return path.Base(api.WorkspaceDir)
	case "localWorkspaceFolderBasename":
		return v.local.FolderName
	case "devcontainerId":
		v.notef("${devcontainerId} is not supported, and stays as it is")
	}
	return whole
}
