package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/cost"
	"github.com/paddock-sandbox/paddock/internal/paths"
	"github.com/paddock-sandbox/paddock/internal/termsafe"
)

type costFlags struct {
	periodFlags
	plan         cost.Plan
	memory, disk sizeFlag
	options      api.CostOptions
	pricesFile   string
	printPrices  bool
}

func (a *app) costCommand() *cobra.Command {
	f := costFlags{plan: cost.Plan{Busy: 1}}
	cmd := &cobra.Command{
		Use:        "cost [flags] [ID]",
		SuggestFor: []string{"price", "prices", "bill"},
		Short:      "Say what your usage, or a plan, would cost at hosted providers",
		Long: `Replays your measured usage against a dated list of hosted providers' prices, with
their sizes, rounding, idle tails, fees and credits. With --vcpu, --memory and
--hours it prices a plan instead.`,
		Example: `  paddock cost --host-monthly 40         # the last 30 days, beside this host
  paddock cost --vcpu 2 --memory 4GiB --hours 176 --cpu-busy 0.25
  paddock cost --print-prices > prices.toml; paddock cost --prices prices.toml`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return a.cost(cmd.Context(), &f, cmd.Flags(), args) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	f.register(cmd)
	flags.BoolVar(&f.options.NoTails, "no-tails", false, "take each sandbox to be ended as soon as its work is")
	flags.Var((*amountFlag)(&f.options.HostMonthlyUSD), "host-monthly", "show this host beside them, at `USD` a month")
	flags.Var((*amountFlag)(&f.plan.VCPUs), "vcpu", "plan: each sandbox has `N` processors")
	flags.Var(&f.memory, "memory", "plan: each has `SIZE` of memory")
	flags.Var(&f.disk, "disk", "plan: each has `SIZE` of disk")
	flags.Var((*amountFlag)(&f.plan.Hours), "hours", "plan: they run for `N` hours in one month, all together")
	flags.Var((*shareFlag)(&f.plan.Busy), "cpu-busy", "plan: the processors are busy for this `SHARE` of the time, such as 0.25")
	flags.StringVar(&f.pricesFile, "prices", "", "use the price list in `FILE`")
	flags.BoolVar(&f.printPrices, "print-prices", false, "print the built-in price list, to edit")
	return cmd
}

type amountFlag float64

func (f *amountFlag) Type() string   { return "number" }
func (f *amountFlag) String() string { return strconv.FormatFloat(float64(*f), 'f', -1, 64) }

func (f *amountFlag) Set(text string) (err error) {
	*(*float64)(f), err = config.Amount(text)
	return err
}

type shareFlag float64

func (f *shareFlag) Type() string   { return "share" }
func (f *shareFlag) String() string { return (*amountFlag)(f).String() }

func (f *shareFlag) Set(text string) error {
	digits, percent := strings.CutSuffix(text, "%")
	n, err := config.Amount(digits)
	if percent {
		n /= 100
	}
	if *f = shareFlag(n); err != nil || n > 1 {
		return fmt.Errorf("%.40q is not a share; write one from 0 to 1, such as 0.25, or 25%%", text)
	}
	return nil
}

func (a *app) cost(ctx context.Context, f *costFlags, given *pflag.FlagSet, args []string) (err error) {
	if f.printPrices {
		_, err = io.WriteString(a.stdout, cost.BuiltIn)
		return err
	}
	var list *cost.List
	if f.pricesFile != "" {
		if f.options.Prices, err = config.ReadTOMLText(f.pricesFile); err != nil {
			return err
		}
		if list, err = cost.Parse(f.pricesFile, f.options.Prices); err != nil {
			return err
		}
	}
	var report api.CostReport
	if firstGiven(given, "vcpu", "memory", "disk", "hours", "cpu-busy") != "" {
		report, err = f.pricePlan(list, given, args)
	} else {
		report, err = a.priceUsage(ctx, f, args)
	}
	if err != nil {
		return err
	}
	return a.printCost(report)
}

func firstGiven(flags *pflag.FlagSet, names ...string) string {
	for _, name := range names {
		if flags.Changed(name) {
			return name
		}
	}
	return ""
}

func (a *app) priceUsage(ctx context.Context, f *costFlags, args []string) (report api.CostReport, _ error) {
	query, err := f.query(args)
	if err != nil {
		return report, err
	}
	if report, err = a.client.CostWith(ctx, query, f.options); err == nil && len(report.Quotes) == 0 {
		err = a.checkKnown(ctx, query)
	}
	return report, err
}

// pricePlan needs no daemon.
func (f *costFlags) pricePlan(list *cost.List, given *pflag.FlagSet, args []string) (report api.CostReport, _ error) {
	refuse := func(format string, args ...any) (api.CostReport, error) {
		return report, badUsage{api.Errorf(api.Invalid, format, args...).
			WithHint("For example: paddock cost --vcpu 2 --memory 4GiB --hours 176 --cpu-busy 0.25")}
	}
	f.plan.GiB, f.plan.DiskGiB = float64(f.memory)/(1<<30), float64(f.disk)/(1<<30)
	switch measured := firstGiven(given, "since", "until", "team"); {
	case measured != "" || len(args) > 0:
		return refuse("a plan is not measured usage, so it takes no sandbox, --since, --until or --team")
	case f.plan.VCPUs == 0 || f.plan.GiB == 0 || !given.Changed("hours"):
		return refuse("a plan needs --vcpu and --memory above 0, and --hours")
	case f.plan.Hours > cost.MaxPlanHours:
		return refuse("a plan has at most %d hours", cost.MaxPlanHours)
	}
	dirs, err := paths.Default()
	if err == nil && list == nil {
		list, err = cost.Installed(dirs.Config)
	}
	if err == nil && f.options.HostMonthlyUSD == 0 {
		var settings config.Settings
		settings, err = config.LoadDaemon(dirs.Config, os.Getenv)
		f.options.HostMonthlyUSD = settings.Amount(config.HostMonthly)
	}
	if err != nil {
		return report, err
	}
	return list.Price(f.plan, f.options.HostMonthlyUSD), nil
}

func (a *app) printCost(report api.CostReport) error {
	if len(report.Quotes) == 0 {
		a.sayf("no sandbox ran in that time. To price a plan, try `paddock cost --vcpu 2 --memory 4GiB --hours 176 --cpu-busy 0.25`.")
		if a.json {
			return a.printJSON(report.Quotes)
		}
		return nil
	}
	caveats := "Prices are in US dollars, as of " + report.PricesDate + "."
	for _, caveat := range report.Caveats {
		caveats += "\n- " + termsafe.Line(caveat)
	}
	if a.json {
		defer a.sayf("%s\n%s", report.Basis, caveats)
		return a.printJSON(report.Quotes)
	}
	orNone := func(usd float64) string {
		if usd == 0 {
			return "-"
		}
		return formatSmall(usd)
	}
	rows, hasHost := [][]string{{"PROVIDER", "TOTAL", "USAGE", "FEES", "CREDITS", "NOTES"}}, false
	for _, q := range report.Quotes {
		hasHost = hasHost || q.Self
		rows = append(rows, []string{q.Provider, formatSmall(q.TotalUSD), orNone(q.UsageUSD), orNone(q.FeesUSD), orNone(q.CreditsUSD), strings.Join(q.Notes, "; ")})
	}
	fmt.Fprintf(a.stdout, "%s\n\n", termsafe.Line(report.Basis))
	if err := a.printColumns(rows); err != nil {
		return err
	}
	_, err := fmt.Fprintf(a.stdout, "\n%s\n", caveats)
	if !hasHost {
		a.sayf("to see this host beside them, say what it costs: --host-monthly USD")
	}
	return err
}
