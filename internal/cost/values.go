package cost

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/config"
)

// The values of a price list are structs, so that the decoder hands each its text,
// and can never take a bare number for a rate or a size with no unit.

type number struct{ n float64 }

func (v *number) UnmarshalText(text []byte) (err error) {
	v.n, err = config.Amount(strings.ReplaceAll(string(text), "_", ""))
	return err
}

type rate struct{ hourly float64 }

var rateUnits = map[string]time.Duration{
	"s": time.Second, "second": time.Second, "min": time.Minute, "minute": time.Minute,
	"h": time.Hour, "hr": time.Hour, "hour": time.Hour, "day": 24 * time.Hour, "month": Month,
}

func (v *rate) UnmarshalText(text []byte) error {
	amount, unit, _ := strings.Cut(string(text), "/")
	n, err := config.Amount(amount)
	per := rateUnits[strings.ToLower(strings.TrimSpace(unit))]
	if err != nil || per == 0 {
		return fmt.Errorf(`%.40q is not a rate; write one such as "0.05/h", for each s, min, h, day or month`, text)
	}
	v.hourly = n / per.Hours()
	return nil
}

type gibibytes struct{ n float64 }

func (v *gibibytes) UnmarshalText(text []byte) error {
	bytes, err := config.Size(string(text))
	v.n = float64(bytes) / (1 << 30)
	return err
}

type duration struct{ time.Duration }

func (v *duration) UnmarshalText(text []byte) error {
	standard, err := config.Timeout.Parse(string(text), "")
	if err == nil {
		v.Duration, err = time.ParseDuration(standard)
	}
	return err
}

// What a provider bills. The default is what was allocated.
const (
	used   = "used"
	peak   = "peak"
	higher = "higher" // of allocated and used
)

type billing struct{ word string }

func (v *billing) UnmarshalText(text []byte) error {
	v.word = strings.ToLower(strings.TrimSpace(string(text)))
	if !slices.Contains([]string{"allocated", used, peak, higher}, v.word) {
		return fmt.Errorf("%.40q is not one of allocated, used, peak and higher", text)
	}
	return nil
}
