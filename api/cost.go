package api

// Quote is what some usage would cost at one provider, or on this host.
type Quote struct {
	Provider string  `json:"provider"`
	TotalUSD float64 `json:"total_usd"`
	// The total is the usage and the fees, less the credits.
	UsageUSD   float64 `json:"usage_usd"`
	FeesUSD    float64 `json:"fees_usd"`
	CreditsUSD float64 `json:"credits_usd"`
	// Self marks the row of this host.
	Self bool `json:"self,omitempty"`
	// PricesDate is the date of the price list, as 2006-01-02.
	PricesDate string   `json:"prices_date,omitempty"`
	Notes      []string `json:"notes,omitempty"`
}

// CostReport prices measured usage at each provider, cheapest first.
type CostReport struct {
	PricesDate string `json:"prices_date"`
	// Basis says in a sentence what was priced.
	Basis   string   `json:"basis"`
	Quotes  []Quote  `json:"quotes"`
	Caveats []string `json:"caveats"`
}

// CostOptions says how to price measured usage.
type CostOptions struct {
	// HostMonthlyUSD is what this host costs. If it is zero, the daemon's host-monthly counts.
	HostMonthlyUSD float64 `json:"host_monthly_usd,omitempty"`
	// NoTails takes each sandbox to be ended as soon as its work does.
	NoTails bool `json:"no_tails,omitempty"`
	// Prices is the text of a price list to use in place of the daemon's.
	Prices string `json:"prices,omitempty"`
}
