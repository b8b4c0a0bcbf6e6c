package cost

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

// ThisHost names the row that is no provider's.
const ThisHost = "This host"

// Plan is one month's work, of any number of sandboxes of one size.
type Plan struct {
	VCPUs, GiB, DiskGiB float64
	// Hours is the running time of them all together.
	Hours float64
	// Busy is the share of that in which their processors are in use.
	Busy float64
}

// MaxPlanHours keeps a plan within what a time.Duration holds.
const MaxPlanHours = 2_000_000

// Price quotes a plan. Memory is taken to be all in use, and there is no idle tail.
func (l *List) Price(plan Plan, hostMonthlyUSD float64) api.CostReport {
	work := Sandbox{VCPUs: plan.VCPUs, GiB: plan.GiB, DiskGiBHours: plan.DiskGiB * plan.Hours}
	if length := time.Duration(plan.Hours * float64(time.Hour)); length > 0 {
		work.Runs = []Run{{Length: length, CPUHours: plan.VCPUs * plan.Busy * plan.Hours, GiBHours: plan.GiB * plan.Hours, PeakGiB: plan.GiB}}
	}
	report := l.report([]Sandbox{work}, period{months: 1}, api.CostOptions{HostMonthlyUSD: hostMonthlyUSD, NoTails: true})
	report.Basis = fmt.Sprintf("%.10g hours in one month at %g vCPU and %g GiB, with the CPU %.4g%% busy.", plan.Hours, plan.VCPUs, plan.GiB, 100*plan.Busy)
	report.Caveats = append(report.Caveats, "The hours are taken as billed, so they should include idle tails. All memory is taken to be in use.")
	return report
}

// Replay quotes measured work.
func (l *List) Replay(work []Sandbox, options api.CostOptions) api.CostReport {
	var first, last time.Time
	var ran float64 // hours: a fleet's can be more than a time.Duration holds
	var count int
	for _, s := range work {
		count += min(len(s.Runs), 1)
		for _, run := range s.Runs {
			if ran += run.Length.Hours(); first.IsZero() || run.Began.Before(first) {
				first = run.Began
			}
			if ended := run.Began.Add(run.Length); ended.After(last) {
				last = ended
			}
		}
	}
	if count == 0 {
		return api.CostReport{PricesDate: l.date(), Basis: "No sandbox ran in that time.", Quotes: []api.Quote{}, Caveats: []string{}}
	}
	// Thirty days are widened to whole ones, and must still come to one month's fees.
	when := period{first, max(1, int(ceil(float64(last.Sub(first)-24*time.Hour)/float64(Month))))}
	report := l.report(work, when, options)
	report.Basis = fmt.Sprintf("%s, running for %s in all, from %s to %s, with the fees and credits of %s.",
		plural(count, "sandbox", "sandboxes"), hoursText(ran), first.Format(time.DateOnly), last.Format(time.DateOnly), plural(when.months, "month", "months"))
	report.Caveats = append(report.Caveats,
		"A sandbox is taken to sleep there whenever it was frozen, paused or stopped here, and to run there as fast as here.",
		"One that had no --cpus or --memory is given the smallest size that holds what it used.")
	if !options.NoTails {
		report.Caveats = append(report.Caveats, "Idle tails are each provider's default. Code that ends its sandbox at once pays none.")
	}
	return report
}

func plural(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", many)
}

func hoursText(hours float64) string {
	if hours >= 100 {
		return fmt.Sprintf("%.0f hours", hours)
	}
	d := time.Duration(hours * float64(time.Hour))
	if d < time.Minute {
		return d.Round(10 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

// period is some billing months, from the first use.
type period struct {
	began  time.Time
	months int
}

func (p period) monthOf(t time.Time) int { return min(max(int(t.Sub(p.began)/Month), 0), p.months-1) }

func (l *List) report(work []Sandbox, when period, options api.CostOptions) api.CostReport {
	report := api.CostReport{PricesDate: l.date(), Caveats: append([]string{}, l.Caveats...)}
	for _, p := range l.Providers {
		quote := p.quote(work, when, !options.NoTails)
		if tails := quote.UsageUSD - p.quote(work, when, false).UsageUSD; tails > quote.UsageUSD/100 {
			quote.Notes = append(quote.Notes, fmt.Sprintf("%.0f%% of the usage is idle tails", math.Floor(100*tails/quote.UsageUSD)))
		}
		quote.PricesDate = l.date()
		report.Quotes = append(report.Quotes, quote)
	}
	if price := tidy(options.HostMonthlyUSD * float64(when.months)); price > 0 {
		report.Quotes = append(report.Quotes, api.Quote{
			Provider: ThisHost, Self: true, TotalUSD: price, FeesUSD: price,
			Notes: []string{fmt.Sprintf("at your figure of %g a month", options.HostMonthlyUSD)},
		})
		report.Caveats = append(report.Caveats, "This host's price leaves out your time, and takes it that the work fits on it.")
	}
	slices.SortStableFunc(report.Quotes, func(a, b api.Quote) int { return cmp.Compare(a.TotalUSD, b.TotalUSD) })
	return report
}

// quote lets a month's credit pay for that month's usage, and nothing else.
func (p provider) quote(work []Sandbox, when period, tails bool) api.Quote {
	monthly, guessed := make([]float64, when.months), false
	for _, s := range work {
		guessed = p.bill(s, tails, func(t time.Time, usd float64) { monthly[when.monthOf(t)] += usd }) || guessed
	}
	var usage, credits float64
	for _, usd := range monthly {
		usage, credits = usage+usd, credits+min(usd, p.Credit.n)
	}
	fees := p.Fee.n * float64(when.months)
	quote := api.Quote{
		Provider: p.Name, Notes: slices.Clone(p.Notes),
		UsageUSD: tidy(usage), FeesUSD: tidy(fees), CreditsUSD: tidy(credits), TotalUSD: tidy(usage + fees - credits),
	}
	if guessed {
		quote.Notes = append(quote.Notes, "no listed size is large enough, so several are priced")
	}
	return quote
}

// tidy drops the noise of floating point, and keeps the price of a second.
func tidy(usd float64) float64 { return math.Round(usd*1e9) / 1e9 }
