//go:build linux

package build

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
)

const (
	scratch            = "scratch"
	maxDockerfileBytes = 1 << 20
	// Stages and variables are found by going through them all, and each step copies the variables.
	maxInstructions = 2000
	maxVariables    = 2000
)

// program is a request that has been parsed and checked.
type program struct {
	file   string
	escape rune
	given  map[string]string // the request's arguments
	// declared holds the name of each ARG, and globals the values of those before the first FROM.
	declared map[string]bool
	globals  variables
	stages   []*stage
	target   *stage
	// expanded counts the text that has had variables filled in.
	expanded int
	// assignments counts what ARG and ENV set.
	assignments int
}

// stage is a FROM and the steps after it.
type stage struct {
	place
	name  string
	from  origin
	steps []step
}

// origin is an earlier stage, an image, or if neither the build's context.
type origin struct {
	stage *stage
	image string
}

// place is an instruction's text, and where errors say that it is.
type place struct{ where, text string }

func (p place) fail(err error) error {
	failure := api.AsError(err)
	return api.Errorf(failure.Kind, "%s: %w", p.where, err).WithHint("%s", failure.Hint)
}

// step is one instruction.
type step struct {
	place
	command instructions.Command
	// origins holds what each name in a --from, or a mount's from, stands for.
	origins     map[string]origin
	usesContext bool

	// The rest is for steps that come from a list.
	literal, expandText, noCache bool
	user                         string
	archive                      Archive
}

func load(request Request) (*program, error) {
	p := &program{file: cmp.Or(string(request.File), "Dockerfile"), escape: '\\', given: request.Args, declared: map[string]bool{}}
	switch {
	case request.Dockerfile == "" && request.File == "":
		from := cmp.Or(request.From, api.BaseImage)
		p.stages = []*stage{{place: place{"the image to start from", "FROM " + from}, from: origin{image: from}}}
	case request.From != "":
		return nil, api.Errorf(api.Invalid, "a build starts from a Dockerfile or from an image, not from both")
	default:
		if err := p.parse([]byte(request.Dockerfile)); err != nil {
			return nil, err
		}
	}
	if err := p.chooseTarget(request.Target); err != nil {
		return nil, err
	}
	for i, listed := range request.Steps {
		s, err := listedStep(listed, i, request.Archives[i])
		if err != nil {
			return nil, err
		}
		if err := p.count(s.command); err != nil {
			return nil, s.fail(err)
		}
		p.target.steps = append(p.target.steps, s)
	}
	return p, nil
}

func (p *program) chooseTarget(name string) error {
	if p.target = p.stages[len(p.stages)-1]; name == "" {
		return nil
	}
	if p.target = p.stageNamed(name); p.target != nil {
		return nil
	}
	names := []string{}
	for _, s := range p.stages {
		if s.name != "" {
			names = append(names, s.name)
		}
	}
	return api.Errorf(api.Invalid, "%s has no stage %q", p.file, name).WithHint("Its named stages: %s.", cmp.Or(strings.Join(names, ", "), "none"))
}

func (p *program) stageNamed(name string) *stage {
	for _, s := range p.stages {
		if s.name != "" && strings.EqualFold(s.name, name) {
			return s
		}
	}
	return nil
}

func (p *program) parse(data []byte) error {
	if len(data) > maxDockerfileBytes {
		return api.Errorf(api.Invalid, "%s is larger than 1 MiB", p.file).WithHint("Check that this is the file you meant.")
	}
	text, err := config.DecodeText(p.file, data)
	if err != nil {
		return err
	}
	// The parser lexes a line itself, to find here-documents.
	if err := checkReferences(text); err != nil {
		return p.at(nil, "").fail(err)
	}
	if frontend, _, at, found := parser.DetectSyntax([]byte(text)); found && !standardSyntax.MatchString(frontend) {
		return p.at(at, "").fail(unsupported("the syntax %.100q", frontend).WithHint("Paddock reads only standard Dockerfiles."))
	}
	parsed, err := parser.Parse(strings.NewReader(text))
	if err != nil {
		return p.syntaxError(err)
	}
	if len(parsed.AST.Children) > maxInstructions {
		return api.Errorf(api.Invalid, "%s has more than %d instructions", p.file, maxInstructions).WithHint("Join steps, or move them into a script.")
	}
	p.escape = parsed.EscapeToken
	stages, globals, err := instructions.Parse(parsed.AST, nil)
	if err != nil {
		return p.syntaxError(err)
	}
	if len(stages) == 0 {
		return api.Errorf(api.Invalid, "%s has no FROM", p.file).WithHint("Begin it with a line such as: FROM base")
	}
	if err := p.declareGlobals(globals); err != nil {
		return err
	}
	for i := range stages {
		if err := p.addStage(&stages[i], stages[i:]); err != nil {
			return err
		}
	}
	return nil
}

func (p *program) at(location []parser.Range, text string) place {
	if len(location) == 0 {
		return place{p.file, text}
	}
	return place{fmt.Sprintf("%s:%d", p.file, max(location[0].Start.Line, 1)), text}
}

func (p *program) syntaxError(err error) error {
	var location []parser.Range
	if located, ok := errors.AsType[*parser.LocationError](err); ok && len(located.Locations) > 0 {
		location = located.Locations[0]
	}
	return p.at(location, "").fail(api.Errorf(api.Invalid, "%.500s", parseErrorPrefix.ReplaceAllString(err.Error(), "")))
}

func (p *program) declareGlobals(commands []instructions.ArgCommand) error {
	for _, side := range []string{"BUILD", "TARGET"} {
		p.globals.set(side+"PLATFORM", "linux/"+runtime.GOARCH)
		p.globals.set(side+"OS", "linux")
		p.globals.set(side+"ARCH", runtime.GOARCH)
		p.globals.set(side+"VARIANT", "")
	}
	for _, command := range commands {
		if err := p.count(&command); err != nil {
			return p.at(command.Location(), "").fail(err)
		}
		for _, arg := range command.Args {
			p.declared[arg.Key] = true
			if err := p.declare(&p.globals, arg, p.globals); err != nil {
				return p.at(command.Location(), "").fail(err)
			}
		}
	}
	return nil
}

// count adds the variables that a command sets to those of the build.
func (p *program) count(command instructions.Command) error {
	switch command := command.(type) {
	case *instructions.ArgCommand:
		p.assignments += len(command.Args)
	case *instructions.EnvCommand:
		p.assignments += len(command.Env)
	}
	if p.assignments > maxVariables {
		return api.Errorf(api.Invalid, "a build may set %d variables at most", maxVariables).WithHint("Put the others in a file.")
	}
	return nil
}

// declare gives an ARG its value: the request's, its own default, or the global one.
func (p *program) declare(args *variables, arg instructions.KeyValuePairOptional, scope variables) (err error) {
	value, known := p.given[arg.Key]
	switch {
	case known:
	case arg.Value != nil:
		value, err = p.expander(scope)(*arg.Value)
		known = true
	default:
		value, known = p.globals.Get(arg.Key)
	}
	if known {
		args.set(arg.Key, value)
	}
	return err
}

// addStage is given the stages that are still to come, this one first.
func (p *program) addStage(parsed *instructions.Stage, later []instructions.Stage) error {
	s := &stage{place: p.at(parsed.Location, parsed.SourceCode), name: parsed.Name}
	expand := p.expander(p.globals)
	base, err := expand(parsed.BaseName)
	platform, platformErr := expand(parsed.Platform)
	if err := cmp.Or(err, platformErr, checkPlatform(platform)); err != nil {
		return s.fail(err)
	}
	if p.stageNamed(s.name) != nil {
		return s.fail(api.Errorf(api.Invalid, "there is already a stage named %q", s.name))
	}
	if s.from, err = p.originOf(base); err != nil {
		return s.fail(err)
	}
	for _, command := range parsed.Commands {
		next := step{place: p.at(command.Location(), fmt.Sprint(command)), command: command, origins: map[string]origin{}}
		if err := cmp.Or(p.count(command), p.checkStep(&next, later)); err != nil {
			return next.fail(err)
		}
		s.steps = append(s.steps, next)
	}
	p.stages = append(p.stages, s)
	return nil
}

func (p *program) originOf(name string) (origin, error) {
	if earlier := p.stageNamed(name); earlier != nil {
		return origin{stage: earlier}, nil
	}
	return origin{image: name}, checkImageName(name)
}

// noteSource records what a step reads from.
func (p *program) noteSource(s *step, from string, later []instructions.Stage) (err error) {
	index, notNumber := strconv.Atoi(from)
	_, isLater := instructions.HasStage(later, from)
	switch {
	case from == "":
		s.usesContext = true
	case notNumber == nil && index >= 0 && index < len(p.stages):
		s.origins[from] = origin{stage: p.stages[index]}
	case notNumber == nil || isLater:
		return api.Errorf(api.Invalid, "%q is not a stage before this one", from)
	case strings.Contains(from, "$"):
		return unsupported("a variable in --from").WithHint("Write FROM %s AS NAME, and use that name.", from)
	default:
		s.origins[from], err = p.originOf(from)
	}
	return err
}

// needs looks only at the stages that the target depends on.
func (p *program) needs() api.BuildPlan {
	var plan api.BuildPlan
	images, seen := map[string]bool{}, map[*stage]bool{}
	var visit func(origin)
	visit = func(from origin) {
		if from.stage == nil {
			images[from.image] = true
		} else if !seen[from.stage] {
			seen[from.stage] = true
			visit(from.stage.from)
			for _, s := range from.stage.steps {
				plan.UsesContext = plan.UsesContext || s.usesContext
				for _, source := range s.origins {
					visit(source)
				}
			}
		}
	}
	visit(origin{stage: p.target})
	delete(images, scratch)
	plan.Images = append([]string{}, slices.Sorted(maps.Keys(images))...)
	return plan
}

// variables holds NAME=value pairs. A later one hides an earlier one.
type variables []string

func (v *variables) set(name, value string) {
	*v = slices.Clone(*v)
	if i := slices.IndexFunc(*v, func(pair string) bool { return strings.HasPrefix(pair, name+"=") }); i >= 0 {
		(*v)[i] = name + "=" + value
		return
	}
	*v = append(*v, name+"="+value)
}

func (v variables) Get(name string) (string, bool) {
	for _, pair := range slices.Backward(v) {
		if len(pair) > len(name) && pair[len(name)] == '=' && pair[:len(name)] == name {
			return pair[len(name)+1:], true
		}
	}
	return "", false
}

func (v variables) Keys() []string { return shell.EnvsFromSlice(v).Keys() }
