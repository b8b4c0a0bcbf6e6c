package config

import (
	"fmt"
	"regexp"
	"strings"
)

const maxAmount = 1e12

// Label tags a sandbox, for `paddock usage` to group by.
var Label = &Key{Name: "label", Usage: "tag the sandbox with `KEY=VALUE`, to group its usage by", List: true, parse: parseLabel, harmless: always}

// The daemon's keys for prices. The rates are in a currency of the operator's choice.
var (
	RateSandbox         = &Key{Name: "rate-sandbox-hour", parse: parseAmount}
	RateCPU             = &Key{Name: "rate-cpu-hour", parse: parseAmount}
	RateAllocatedCPU    = &Key{Name: "rate-allocated-cpu-hour", parse: parseAmount}
	RateMemory          = &Key{Name: "rate-memory-gib-hour", parse: parseAmount}
	RateAllocatedMemory = &Key{Name: "rate-allocated-memory-gib-hour", parse: parseAmount}
	RateDisk            = &Key{Name: "rate-disk-gib-month", parse: parseAmount}
	RateTraffic         = &Key{Name: "rate-traffic-gib", parse: parseAmount}
	// HostMonthly is what this host costs, in US dollars, for `paddock cost`.
	HostMonthly = &Key{Name: "host-monthly", parse: parseAmount}
)

func init() {
	daemonKeys = append(daemonKeys, RateSandbox, RateCPU, RateAllocatedCPU, RateMemory, RateAllocatedMemory, RateDisk, RateTraffic, HostMonthly)
}

func parseLabel(text, _ string) (string, error) {
	key, value, ok := strings.Cut(text, "=")
	if key = strings.TrimSpace(key); !ok || key == "" {
		return "", fmt.Errorf("%.40q is not KEY=VALUE, such as project=web", text)
	}
	return key + "=" + strings.TrimSpace(value), nil
}

// Labels returns the labels that the settings ask for. The last value of a key counts.
func (s Settings) Labels() (labels map[string]string) {
	for _, pair := range s.All(Label) {
		if labels == nil {
			labels = map[string]string{}
		}
		key, value, _ := strings.Cut(pair, "=")
		labels[key] = value
	}
	return labels
}

var amountPattern = regexp.MustCompile(`^\$?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)

// Amount reads a sum of money. It refuses a comma, which may mark either decimals or thousands.
func Amount(text string) (float64, error) {
	text = strings.TrimSpace(text)
	n, err := parseFloat(strings.TrimPrefix(text, "$"))
	if err != nil || !amountPattern.MatchString(text) || n > maxAmount {
		return 0, fmt.Errorf("%.40q is not an amount; write one such as 40 or 0.05, with no comma", text)
	}
	return n, nil
}

func parseAmount(text, _ string) (string, error) {
	_, err := Amount(text)
	return strings.TrimSpace(text), err
}

// Amount returns the value of a key that holds one, or zero.
func (s Settings) Amount(key *Key) float64 {
	n, _ := Amount(s.Get(key))
	return n
}
