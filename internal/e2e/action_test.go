//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

type workflowStep struct {
	ID, If, Run, Uses string
	Env, With         map[string]string
}

// runner plays GitHub's: it fills in expressions, runs steps, and keeps their outputs.
type runner struct {
	*Env
	values map[string]string
	failed bool
	log    string
}

var expression = regexp.MustCompile(`\$\{\{ (.*?) }}`)

func (r *runner) expand(text string) string {
	return expression.ReplaceAllStringFunc(text, func(match string) string {
		for name := range strings.SplitSeq(expression.FindStringSubmatch(match)[1], " || ") {
			value, known := r.values[name]
			if !known {
				r.t.Fatalf("a step uses %s, which nothing sets", name)
			}
			if value != "" {
				return value
			}
		}
		return ""
	})
}

func (r *runner) step(step workflowStep, dir string) {
	if r.failed && !strings.HasPrefix(step.If, "always()") {
		return
	}
	if expression.MatchString(step.Run) {
		r.t.Fatalf("an expression in a script is run as code: %s", step.Run)
	}
	outputs := r.Root + "/step-outputs"
	r.WriteFile(outputs, "")
	command := r.HostCommand("/bin/bash", "-eo", "pipefail", "-c", step.Run)
	command.Dir, command.Env = dir, []string{"GITHUB_OUTPUT=" + outputs}
	for name, value := range step.Env {
		command.Env = append(command.Env, name+"="+r.expand(value))
	}
	result := command.Run()
	r.failed, r.log = r.failed || result.Status != 0, r.log+result.Stdout+result.Stderr
	for line := range strings.Lines(r.ReadFile(outputs)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		r.values["steps."+step.ID+".outputs."+name] = value
	}
}

// obeyed returns the lines of the log that a runner would take for commands.
func (r *runner) obeyed() (commands []string) {
	resume := ""
	for line := range strings.Lines(r.log) {
		line = strings.TrimSpace(line)
		word, stops := strings.CutPrefix(line, "::stop-commands::")
		switch {
		case resume != "" && line == resume:
			resume = ""
		case resume != "":
		case stops:
			resume = "::" + word + "::"
		case strings.HasPrefix(line, "::") || strings.Contains(line, "##["):
			commands = append(commands, line)
		}
	}
	if resume != "" {
		r.t.Error("commands were never switched on again")
	}
	return commands
}

// installAction copies the action to where the user can read it, and has actionlint
// check the example against it.
func (e *Env) installAction() (dir string) {
	dir = e.Root + "/action"
	actionlint, err := exec.Command("../../scripts/conda-tool.sh", "actionlint", "actionlint").Output()
	e.must(err)
	lint := exec.Command("sh", "-ec", `mkdir -p "$1/.github/workflows" "$1/.git"
		cp --parents -r action.yml scripts/action examples/github-workflow.yml "$1"
		cd "$1"
		sed 's|paddock-sandbox/paddock@main|./|' examples/github-workflow.yml >.github/workflows/local.yml
		"$2" examples/github-workflow.yml .github/workflows/local.yml`, "-", dir, strings.TrimSpace(string(actionlint)))
	lint.Dir = "../.."
	if out, err := lint.CombinedOutput(); err != nil {
		e.t.Fatalf("actionlint: %v\n%s", err, out)
	}
	e.Own(dir)
	return dir
}

func TestActionAndExampleWorkflow(t *testing.T) {
	e := NewOrdinary(t)
	dir := e.installAction()
	var action struct {
		Inputs map[string]struct{ Default string }
		Runs   struct{ Steps []workflowStep }
	}
	var workflow struct {
		Jobs map[string]struct{ Steps []workflowStep }
	}
	e.must(yaml.Unmarshal([]byte(e.ReadFile(dir+"/action.yml")), &action))
	e.must(yaml.Unmarshal([]byte(e.ReadFile(dir+"/examples/github-workflow.yml")), &workflow))

	model := e.Lab().HTTPS("model.example.com", nil)
	github := e.Lab().HTTPS("api.github.com", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch {
		case r.Header.Get("Authorization") != "Bearer made-up-job-token":
			w.WriteHeader(http.StatusUnauthorized)
		case r.RequestURI == "/repos/acme/app/contents/.github/paddock.toml?ref=trunk":
			fmt.Fprintln(w, "allow = ['@github']")
		case r.Method != http.MethodPost:
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	summary := e.Root + "/summary.md"
	e.Environ = append(e.Environ, "GITHUB_ACTION_PATH="+dir, "RUNNER_TEMP="+e.Root, "GITHUB_STEP_SUMMARY="+summary, "MODEL_KEY="+firstValue,
		"GITHUB_API_URL=https://api.github.com", "GITHUB_REPOSITORY=acme/app", "CURL_CA_BUNDLE="+e.Lab().CAFile())
	e.WriteFile("source.txt", privateSource)
	e.WriteFile(".github/paddock.toml", "allow = ['*']\n")
	e.WriteFile("the agent.sh", leakingAgent+`cat; echo '::error::on stderr' >&2; printf 'a\r# heading\n' >"$(printf 'x\n# heading')"; printf '##[error]old form'; exit 3`)

	r := &runner{Env: e, values: map[string]string{
		"github.token": "made-up-job-token", "github.base_ref": "", "github.event.repository.default_branch": "trunk", "github.event.issue.number": "7",
	}}
	with := map[string]string{
		"command": `sh 'the agent.sh' $(touch expanded)`, "prompt": "::add-mask::from the prompt\n", "secrets": "MODEL_KEY model.example.com\n", "programs": e.bin,
	}
	for name, input := range action.Inputs {
		if r.values["inputs."+name] = with[name]; with[name] == "" {
			r.values["inputs."+name] = r.expand(input.Default)
		}
	}
	e.WriteFile("bin/paddock", "#!/bin/sh\ntouch planted\n")
	e.Shell("chmod +x bin/paddock")
	planted := &runner{Env: e, values: map[string]string{"inputs.programs": "bin"}}
	if planted.step(action.Runs.Steps[0], ""); !strings.Contains(planted.log, "in the checkout") || e.Exists("planted") {
		t.Errorf("the checkout's own programs should be refused:\n%s", planted.log)
	}
	artifact := ""
	for _, step := range action.Runs.Steps {
		if step.Uses == "" {
			r.step(step, "")
		} else {
			artifact = r.expand(step.With["path"])
		}
	}
	if !r.failed || r.values["steps.report.outputs.result"] != "failed" || e.Exists("expanded") || e.Exists(artifact+"/../state") {
		t.Fatalf("the job should fail as the agent did, and leave nothing: %v\n%s", r.values, r.log)
	}
	wantAuthorization(t, model, firstValue)
	if commands := r.obeyed(); len(commands) > 0 || !strings.Contains(r.log, "::add-mask::from the prompt") || !strings.Contains(r.log, "::error::on stderr") {
		t.Errorf("the guest's lines should be shown and not obeyed: %q\n%s", commands, r.log)
	}
	if _, patch, egress := e.output(artifact, "failed"); strings.Contains(patch+egress+r.log, firstValue) || len(github.Requests()) != 1 {
		t.Errorf("something leaked: %+v\n%s", github.Requests(), patch)
	}
	wantInert := func(markdown string, parts ...string) {
		t.Helper()
		for _, part := range parts {
			if !strings.Contains(markdown, part) || regexp.MustCompile(`[\r\n]# heading`).MatchString(markdown) {
				t.Errorf("want %q, and no markup of the guest's, in:\n%s", part, markdown)
			}
		}
	}
	wantInert(e.ReadFile(summary), "Paddock: failed", "    modified source.txt", "POST api.github.com/repos/acme/app/issues/7/comments")

	r.failed = false
	for _, step := range workflow.Jobs["post"].Steps {
		if step.Uses == "" {
			r.step(step, artifact)
		}
	}
	if requests := github.Requests(); r.failed || len(requests) != 2 {
		t.Fatalf("the second job should post once: %+v\n%s", requests, r.log)
	}
	var comment struct{ Body string }
	e.must(json.Unmarshal(github.Requests()[1].Body, &comment))
	wantInert(comment.Body, "\n    +fixed\n")
}
