// Package check answers, by experiment, the twelve questions that a buyer should ask of a sandbox.
// It reaches the daemon through the API alone, and must run on the daemon's machine.
package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

// Status is the verdict on one question.
type Status string

// The verdicts.
const (
	Pass Status = "pass"
	// Limit means that the tier says that it cannot, and it cannot.
	Limit Status = "limit"
	// Fail means that a promise was broken, or could not be tried.
	Fail Status = "fail"
)

// Where a finding comes from.
const (
	Measured      = "measured"
	Configuration = "configuration"
)

// Finding is one statement of an answer.
type Finding struct {
	Text  string `json:"text"`
	Basis string `json:"basis"`
}

// Answer is the answer to one question.
type Answer struct {
	Number   int    `json:"number"`
	Question string `json:"question"`
	Status   Status `json:"status"`
	// Basis is Measured, Configuration, or both joined by "and".
	Basis    string    `json:"basis"`
	Findings []Finding `json:"findings"`
	// Figures has the numbers in the findings. Each name ends in its unit.
	Figures map[string]float64 `json:"figures,omitempty"`
}

// Report is the outcome of a check.
type Report struct {
	OK        bool      `json:"ok"`
	Isolation string    `json:"isolation"`
	Note      string    `json:"note,omitempty"` // the tier's own
	Version   string    `json:"version"`
	Time      time.Time `json:"time"`
	Seconds   float64   `json:"seconds"`
	Answers   []Answer  `json:"answers"`
}

// Options says what to check.
type Options struct {
	// Isolation is the tier, or empty for gvisor.
	Isolation string
	// Program is the paddock command, which runs inside as the probe.
	Program string
	// Image, if set, is one of the user's own for the tenth question.
	Image string
	// Only, if set, holds the numbers of the questions to ask.
	Only []int
	// Allowed are the rules that the user's configuration gives every sandbox.
	Allowed []string
	// Patience is how late something may happen that the daemon does by itself.
	Patience time.Duration
	// Asking, if set, is called before each question.
	Asking func(number int, question string)
}

// questionTimeout is for hangs. An emulated machine needs minutes.
const questionTimeout = 10 * time.Minute

var questions = []struct {
	text string
	ask  func(*trial) error
}{
	{"Does each sandbox have its own kernel?", (*trial).kernel},
	{"How fast is create to first command?", (*trial).start},
	{"What does waiting cost in CPU and memory?", (*trial).waiting},
	{"Does pause keep memory, and how fast is the wake?", (*trial).pause},
	{"What can it reach, and can root inside change that?", (*trial).reach},
	{"Can code use a key without reading it?", (*trial).secret},
	{"How long may it run?", (*trial).lifetime},
	{"How large, and how many?", (*trial).size},
	{"Does fork copy running processes?", (*trial).fork},
	{"Does my own image run?", (*trial).image},
	{"What has this server's availability been?", (*trial).availability},
	{"Can I leave: standard images out, a standard API?", (*trial).leave},
}

// Run asks the questions in turn. It fails only if none can be asked, or ctx ends. It leaves nothing behind.
func Run(ctx context.Context, daemon Daemon, options Options) (Report, error) {
	began := time.Now()
	if i := slices.IndexFunc(options.Only, func(n int) bool { return n < 1 || n > len(questions) }); i >= 0 {
		return Report{}, api.Errorf(api.Invalid, "there is no question %d: they go from 1 to %d", options.Only[i], len(questions))
	}
	status, err := daemon.DaemonStatus(ctx)
	if err != nil {
		return Report{}, err
	}
	if options.Isolation == "" {
		options.Isolation = api.GVisorTier
	}
	tier, err := daemon.Tier(ctx, options.Isolation)
	if err != nil {
		return Report{}, err
	}
	if !tier.Available {
		return Report{}, api.Errorf(api.Unsupported, "the tier %s is not available here: %s", options.Isolation, tier.Problem).WithHint("%s", tier.Fix)
	}
	removeLeftovers(ctx, daemon)
	report := Report{OK: true, Isolation: tier.Name, Note: tier.Note, Version: status.Version, Time: began.UTC()}
	for i, question := range questions {
		if len(options.Only) > 0 && !slices.Contains(options.Only, i+1) {
			continue
		}
		if options.Asking != nil {
			options.Asking(i+1, question.text)
		}
		t := &trial{Daemon: daemon, options: options, tier: tier, answer: Answer{Number: i + 1, Question: question.text, Status: Pass}}
		t.conduct(ctx, question.ask)
		if ctx.Err() != nil {
			return Report{}, ctx.Err()
		}
		report.Answers, report.OK = append(report.Answers, t.answer), report.OK && t.answer.Status != Fail
	}
	report.Seconds = time.Since(began).Round(100 * time.Millisecond).Seconds()
	return report, nil
}

// broken is a promise that an experiment showed not to hold, as against an experiment that could not be done.
type broken string

func (b broken) Error() string { return string(b) }

func brokenf(format string, args ...any) error { return broken(fmt.Sprintf(format, args...)) }

func (t *trial) conduct(ctx context.Context, ask func(*trial) error) {
	var cancel context.CancelFunc
	t.ctx, cancel = context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	if err := ask(t); err != nil {
		t.answer.Status = Fail
		if _, shown := errors.AsType[broken](err); shown {
			t.measured("Broken: %s.", err)
		} else {
			t.measured("It could not be tried: %s. %s", err, api.AsError(err).Hint)
		}
	}
	if err := t.clearUp(); err != nil {
		t.answer.Status = Fail
		t.measured("What it made could not be removed: %s.", err)
	}
	t.answer.Basis = t.answer.Findings[0].Basis
	if slices.ContainsFunc(t.answer.Findings, func(f Finding) bool { return f.Basis != t.answer.Basis }) {
		t.answer.Basis = Measured + " and " + Configuration
	}
}
