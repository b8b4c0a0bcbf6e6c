// Package devcontainer reads a devcontainer.json as the makings of an image.
// The file is a project's, so nothing in it widens what a sandbox may do.
package devcontainer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
)

// Local is what the file may know of the caller's machine.
type Local struct {
	FolderName string
	// Env holds the variables that the user has named: nil for one that is not set.
	Env map[string]*string
}

// Spec is a build. It has either Image or Dockerfile.
type Spec struct {
	Image string
	// Dockerfile and Context are relative to the file's folder.
	Dockerfile, Context, Target string
	Args                        map[string]string
	Steps                       []api.BuildStep
	// Notices name all that the file asks for and does not get.
	Notices []string
}

type document struct {
	Image string `json:"image"`
	Build struct {
		Dockerfile string            `json:"dockerfile"`
		Context    string            `json:"context"`
		Target     string            `json:"target"`
		Args       map[string]string `json:"args"`
	} `json:"build"`
	OldDockerfile string             `json:"dockerFile"`
	OldContext    string             `json:"context"`
	ContainerEnv  map[string]*string `json:"containerEnv"`
	RemoteEnv     map[string]*string `json:"remoteEnv"`
	ContainerUser string             `json:"containerUser"`
	RemoteUser    string             `json:"remoteUser"`
	OnCreate      commands           `json:"onCreateCommand"`
	UpdateContent commands           `json:"updateContentCommand"`
	PostCreate    commands           `json:"postCreateCommand"`
}

// used lists, in lower case, the properties that are carried out or that only describe the file.
var used = []string{
	"$schema", "name", "image", "build", "dockerfile", "context", "containerenv", "remoteenv", "containeruser", "remoteuser",
	"oncreatecommand", "updatecontentcommand", "postcreatecommand", "build.dockerfile", "build.context", "build.target", "build.args",
}

const widens = "it would widen the sandbox's access"

// reasons says why a property is left out, where there is more to say than that it is.
var reasons = map[string]string{
	"mounts": widens + "; use --share or --volume", "workspaceMount": widens + "; use --mount", "runArgs": widens,
	"privileged": widens, "capAdd": widens, "securityOpt": widens, "build.options": widens,
	"initializeCommand": "it would run outside the sandbox", "secrets": "use --secret",
	"forwardPorts": "use `paddock port`", "appPort": "use `paddock port`",
	"features":         "install those in a Dockerfile, or with --apt, --npm or --pip",
	"postStartCommand": "use --start", "workspaceFolder": "the project is at " + api.WorkspaceDir,
	"hostRequirements": "use --cpus, --memory and --disk", "customizations": "it is for editors",
}

// Parse reads the text of the file that errors call name.
func Parse(name, text string, local Local) (*Spec, error) {
	data, err := config.StandardJSON(text)
	if err != nil {
		return nil, api.Errorf(api.Invalid, "%s: %.300s", name, strings.TrimPrefix(err.Error(), "hujson: "))
	}
	var doc document
	var all map[string]json.RawMessage
	if err := cmp.Or(json.Unmarshal(data, &all), json.Unmarshal(data, &doc)); err != nil {
		return nil, describe(name, data, err)
	}
	if all["dockerComposeFile"] != nil {
		return nil, api.Errorf(api.Unsupported, "%s: dockerComposeFile is not supported", name).WithHint("Build the service's own Dockerfile with -f.")
	}
	v := &variables{local: local}
	spec := &Spec{
		Image: v.fill(doc.Image), Dockerfile: v.fill(cmp.Or(doc.Build.Dockerfile, doc.OldDockerfile)),
		Context: v.fill(cmp.Or(doc.Build.Context, doc.OldContext)), Target: v.fill(doc.Build.Target), Args: map[string]string{},
	}
	if (spec.Image == "") == (spec.Dockerfile == "") {
		return nil, api.Errorf(api.Invalid, "%s must have either image or build.dockerfile", name)
	}
	for _, arg := range slices.Sorted(maps.Keys(doc.Build.Args)) {
		spec.Args[arg] = v.fill(doc.Build.Args[arg])
	}
	spec.Steps = doc.steps(v)
	spec.Notices = append(leftOut(all), v.notices...)
	return spec, nil
}

func describe(name string, data []byte, err error) error {
	line := func(offset int64) int { return 1 + strings.Count(string(data[:min(offset, int64(len(data)))]), "\n") }
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return api.Errorf(api.Invalid, "%s:%d: %.100s cannot be a JSON %s", name, line(wrong.Offset), cmp.Or(wrong.Field, "the file"), wrong.Value)
	}
	return api.Errorf(api.Invalid, "%s: %w", name, err)
}

func leftOut(all map[string]json.RawMessage) (notices []string) {
	var build map[string]json.RawMessage
	_ = json.Unmarshal(all["build"], &build) // there may be none
	for name, value := range build {
		all["build."+name] = value
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		asksNothing := slices.Contains([]string{"{}", "[]", "null"}, strings.Join(strings.Fields(string(all[name])), ""))
		if !slices.Contains(used, strings.ToLower(name)) && !asksNothing {
			notices = append(notices, fmt.Sprintf("%.100s is left out: %s", name, cmp.Or(reasons[name], "it is not supported")))
		}
	}
	return notices
}

func (doc *document) steps(v *variables) (steps []api.BuildStep) {
	for _, env := range []map[string]*string{doc.ContainerEnv, doc.RemoteEnv} {
		step := api.BuildStep{Expand: true}
		for _, name := range slices.Sorted(maps.Keys(env)) {
			if env[name] == nil {
				v.notef("%.100s is null, but a variable of the image cannot be unset", name)
				continue
			}
			step.Env = append(step.Env, name+"="+v.fillForImage(*env[name]))
		}
		if len(step.Env) > 0 {
			steps = append(steps, step)
		}
	}
	if user := v.fill(cmp.Or(doc.RemoteUser, doc.ContainerUser)); user != "" {
		steps = append(steps, api.BuildStep{User: user})
	}
	all := slices.Concat(doc.OnCreate, doc.UpdateContent, doc.PostCreate)
	for _, argv := range all {
		for i := range argv {
			argv[i] = v.fill(argv[i])
		}
	}
	if len(all) > 0 {
		text, _ := json.Marshal(all) // of strings, which cannot fail
		steps = append(steps, api.BuildStep{Labels: map[string]string{api.PostCreateLabel: string(text)}})
	}
	return steps
}

// commands is a line for the shell, a list of words, or an object of either.
type commands [][]string

func (c *commands) UnmarshalJSON(data []byte) error {
	var named map[string]json.RawMessage
	if json.Unmarshal(data, &named) != nil {
		named = map[string]json.RawMessage{"": data}
	}
	for _, name := range slices.Sorted(maps.Keys(named)) {
		var line string
		var argv []string
		if json.Unmarshal(named[name], &line) != nil && json.Unmarshal(named[name], &argv) != nil {
			return fmt.Errorf("%.100s is not a command: write text, a list of words, or an object of those", named[name])
		}
		if line != "" {
			argv = []string{"/bin/sh", "-c", line}
		}
		if len(argv) > 0 {
			*c = append(*c, argv)
		}
	}
	return nil
}
