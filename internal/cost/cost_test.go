package cost

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

func builtIn(t *testing.T) *List {
	list, err := Installed(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return list
}

func quoteOf(t *testing.T, report api.CostReport, provider string) api.Quote {
	for _, quote := range report.Quotes {
		if quote.Provider == provider {
			return quote
		}
	}
	t.Fatalf("no quote from %s", provider)
	return api.Quote{}
}

// The figures are published ones for 2 vCPU and 4 GB. Only the last has fees and credits.
func TestPlansMatchThePublishedFigures(t *testing.T) {
	list := builtIn(t)
	price := func(hours, busy float64) api.CostReport {
		return list.Price(Plan{VCPUs: 2, GiB: 4, Hours: hours, Busy: busy}, 0)
	}
	hour, month, workdays := price(1, 0.25), price(730, 1), price(176, 0.25)
	for provider, want := range map[string][3]float64{
		"DigitalOcean": {0.060, 44, 11}, "Northflank": {0.067, 49, 12}, "AWS AgentCore": {0.083, 158, 15},
		"Prime Intellect": {0.092, 67, 16}, "Fly.io Sprites": {0.107, 120, 19}, "Cloudflare": {0.112, 160, 25},
		"Docker": {0.140, 102, 25}, "Vercel": {0.149, 249, 26}, "Daytona": {0.166, 121, 29}, "Blaxel": {0.166, 121, 29},
		"E2B": {0.166, 121, 179}, "Google Agent Platform": {0.206, 150, 36}, "Modal": {0.238, 174, 12}, "Runloop": {0.320, 233, 56},
	} {
		got := [3]float64{
			math.Round(1000*quoteOf(t, hour, provider).UsageUSD) / 1000,
			math.Round(quoteOf(t, month, provider).UsageUSD), math.Round(quoteOf(t, workdays, provider).TotalUSD),
		}
		if got != want {
			t.Errorf("%s: got %v, want %v", provider, got, want)
		}
	}
	if waiting, busy := quoteOf(t, price(1, 0), "Runtime").TotalUSD, quoteOf(t, price(1, 1), "Runtime").TotalUSD; waiting != 0.03125 || busy != 0.08 {
		t.Errorf("Runtime: got %g waiting and %g busy", waiting, busy)
	}
}

func TestReplayKeepsEachProvidersRules(t *testing.T) {
	start := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	// Each run keeps one CPU busy and holds a GiB, with a peak of two.
	run := func(at, length, quiet time.Duration) Run {
		return Run{Began: start.Add(at), Length: length, Quiet: quiet, CPUHours: (length - quiet).Hours(), GiBHours: length.Hours(), PeakGiB: 2}
	}
	sized := func(vcpus, gib float64, runs ...Run) Sandbox { return Sandbox{VCPUs: vcpus, GiB: gib, Runs: runs} }
	minute := run(0, time.Minute, 0)
	twice := sized(2, 4, minute, run(10*time.Minute, time.Minute, 0))
	const perMinute = 1.0 / 60
	for name, c := range map[string]struct {
		provider string
		work     Sandbox
		usage    float64
	}{
		"a tail runs into the next use":     {"Daytona", twice, 26 * perMinute * 0.1656},
		"each use has its tail":             {"Blaxel", twice, 150 * 4 * 0.0000115},
		"idle time here is part of a tail":  {"Blaxel", sized(2, 4, run(0, time.Minute, 30*time.Second)), 45 * 4 * 0.0000115},
		"a tail has memory and no CPU":      {"Fly.io Sprites", twice, 2*perMinute*0.03825 + 3*perMinute*0.021875},
		"the meter runs to the timeout":     {"Vercel", twice, 2*perMinute*0.128 + 10*perMinute*4*0.0212},
		"work may outlast the timeout":      {"E2B", sized(2, 4, run(0, time.Hour, 0)), 0.1656},
		"the sandbox's own timeout":         {"E2B", Sandbox{VCPUs: 2, GiB: 4, Timeout: 2 * time.Hour, Runs: []Run{minute}}, 2 * 0.1656},
		"no longer than it can be set":      {"E2B", Sandbox{VCPUs: 2, GiB: 4, Timeout: 12 * Month, Runs: []Run{minute}}, 24 * 0.1656},
		"a started hour, once":              {"Azure dynamic sessions", twice, 0.03},
		"minutes, and disk while asleep":    {"Agent37", Sandbox{VCPUs: 1, GiB: 1, DiskGiBHours: 730, Runs: []Run{run(0, 61*time.Second, 0)}}, 2*perMinute*1.5/730 + 0.09},
		"peak memory":                       {"AWS AgentCore", sized(2, 4, minute), perMinute * (0.0895 + 2*0.00945)},
		"the smallest size":                 {"Northflank", sized(0.05, 0.125, minute), perMinute * (0.1*0.01667 + 0.25*0.00833)},
		"whole vCPUs":                       {"Prime Intellect", sized(1.5, 1, minute), perMinute * (0.04 + 0.0125 + 0.002)},
		"the least size that fits":          {"Runloop", sized(0.5, 1, minute), perMinute * 0.081},
		"several of a size":                 {"Docker", sized(4, 4, minute), perMinute * 0.28},
		"no limits: sized by what was used": {"Google Agent Platform", sized(0, 0, minute), perMinute * (0.085 + 2*0.009)},
	} {
		report := builtIn(t).Replay([]Sandbox{c.work}, api.CostOptions{})
		if got := quoteOf(t, report, c.provider).UsageUSD; math.Abs(got-c.usage) > 1e-8 {
			t.Errorf("%s: %s costs %g, want %g", name, c.provider, got, c.usage)
		}
	}

	tailless := builtIn(t).Replay([]Sandbox{twice}, api.CostOptions{NoTails: true})
	if got := quoteOf(t, tailless, "Daytona").UsageUSD; math.Abs(got-2*perMinute*0.1656) > 1e-8 {
		t.Errorf("without tails, Daytona costs %g", got)
	}
	// The first month's credit is not used up, and does not carry over.
	months := builtIn(t).Replay([]Sandbox{sized(2, 4, run(0, time.Hour, 0), run(Month+time.Hour, 200*time.Hour, 0))}, api.CostOptions{HostMonthlyUSD: 40})
	modal, e2b, host := quoteOf(t, months, "Modal"), quoteOf(t, months, "E2B"), quoteOf(t, months, ThisHost)
	if modal.CreditsUSD != 30.23796 || e2b.FeesUSD != 300 || host.TotalUSD != 80 {
		t.Errorf("over two months: %+v, %+v, %+v", modal, e2b, host)
	}
}

func TestAFleetsHoursAreSummed(t *testing.T) {
	year := Sandbox{VCPUs: 1, GiB: 1, Runs: []Run{{Began: time.Unix(0, 0), Length: 8760 * time.Hour}}}
	if basis := builtIn(t).Replay(slices.Repeat([]Sandbox{year}, 300), api.CostOptions{}).Basis; !strings.Contains(basis, "for 2628000 hours") {
		t.Error(basis)
	}
}

func TestAUsersListIsReadOrRefusedByName(t *testing.T) {
	const head = "date = 2026-01-31\n[[provider]]\nname = \"Mine\"\n"
	for text, want := range map[string]string{
		"\uFEFF" + strings.ReplaceAll(head+"cpu = “$0.50 / hour”\nfee = 1_000\n", "\n", "\r\n"): "",

		head + "cpu = 0.5":                              "is not a rate",
		head + `cpu = "0,5/h"`:                          `:4: "0,5/h" is not a rate`,
		head + `cpu = "-1/h"`:                           "is not a rate",
		head + `cpus = "1/h"`:                           `:4: unknown key "cpus"`,
		head + "fee = nan":                              "is not an amount",
		head + "fee = 1\ntail = 30":                     "has no unit",
		head + "fee = 1\ncpu-share = 25":                "a part of 1",
		head + "fee = 1\nmemory-billed = \"use\"":       "is not one of",
		head + "sizes = [{ vcpu = 1 }]":                 "needs memory and price",
		head:                                            "has no price",
		"version = 2\nnew = 1\n" + head:                 "has format 2",
		"[[provider]]\nname = \"Mine\"\nfee = 1":        "has no date",
		"date = \"01/02/2026\"":                         "is not a date",
		head + "fee = 1\n[[provider]]\nname = 'Mine'\n": "listed twice",
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, FileName), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		list, err := Installed(dir)
		if want != "" && (err == nil || !strings.Contains(err.Error(), want)) || want == "" && err != nil {
			t.Errorf("%q: got %v, want %q", text, err, want)
		} else if want == "" {
			if report := list.Price(Plan{VCPUs: 2, GiB: 1, Hours: 3}, 0); report.Quotes[0].TotalUSD != 1003 || report.PricesDate != "2026-01-31" {
				t.Errorf("got %+v", report)
			}
		}
	}
}
