// Package cost prices usage, measured or planned, against a dated list of hosted providers' prices.
package cost

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/suggest"
)

const (
	// FileName is the price list that replaces the built-in one, in the user's configuration folder.
	FileName = "prices.toml"
	// Month is what providers mean by one.
	Month = 730 * time.Hour

	listVersion  = 1
	maxProviders = 500
)

// BuiltIn is the text of the price list that Paddock comes with.
//
//go:embed prices.toml
var BuiltIn string

// List is a price list.
type List struct {
	Version   number     `toml:"version"`
	Date      any        `toml:"date"` // with or without quotes
	Caveats   []string   `toml:"caveats"`
	Providers []provider `toml:"provider"`
}

type provider struct {
	Name  string   `toml:"name"`
	Notes []string `toml:"notes"`

	CPU           rate    `toml:"cpu"`
	CPUBilled     billing `toml:"cpu-billed"`
	CPUShare      number  `toml:"cpu-share"`
	VCPUsPerCPU   number  `toml:"vcpus-per-cpu"`
	LeastBusyVCPU number  `toml:"least-busy-vcpu"`
	Memory        rate    `toml:"memory"`
	MemoryBilled  billing `toml:"memory-billed"`
	Disk          rate    `toml:"disk"`
	Base          rate    `toml:"base"`
	Sizes         []size  `toml:"sizes"`

	SmallestVCPU   number    `toml:"smallest-vcpu"`
	SmallestMemory gibibytes `toml:"smallest-memory"`
	WholeVCPUs     bool      `toml:"whole-vcpus"`

	RoundUp    duration `toml:"round-up"`
	Tail       duration `toml:"tail"`
	Timeout    duration `toml:"timeout"`
	OwnTimeout bool     `toml:"own-timeout"`
	// LongestTimeout bounds a sandbox's own, which may be a year here.
	LongestTimeout duration `toml:"longest-timeout"`

	Fee    number `toml:"fee"`
	Credit number `toml:"credit"`
}

// size is one that a provider sells at one price. Without vcpu, it has as many as are wanted.
type size struct {
	VCPU   number    `toml:"vcpu"`
	Memory gibibytes `toml:"memory"`
	Price  rate      `toml:"price"`
}

// Installed returns the user's own list if there is one in configDir, and else the built-in one.
func Installed(configDir string) (*List, error) {
	path := filepath.Join(configDir, FileName)
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return Parse("the built-in price list", BuiltIn)
	}
	text, err := config.ReadTOMLText(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, text)
}

// Parse reads a price list, which messages call name. It refuses what it does not understand.
func Parse(name, text string) (*List, error) {
	const example = "`paddock cost --print-prices` prints the built-in list, as an example."
	var head struct{ Version number }
	if toml.Unmarshal([]byte(text), &head) == nil && head.Version.n > listVersion {
		return nil, api.Errorf(api.Invalid, "%s has format %g, and this Paddock knows %d", name, head.Version.n, listVersion).WithHint("Upgrade Paddock.")
	}
	list := &List{}
	err := toml.NewDecoder(strings.NewReader(text)).DisallowUnknownFields().Decode(list)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		first := &unknown.Errors[0]
		line, _ := first.Position()
		key, hint := first.Key()[len(first.Key())-1], example
		if near := suggest.Nearest(key, knownKeys()); near != "" && near != key {
			hint = fmt.Sprintf("Did you mean %q?", near)
		}
		return nil, api.Errorf(api.Invalid, "%s:%d: unknown key %.60q", name, line, key).WithHint("%s", hint)
	}
	if fault, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := fault.Position()
		name = fmt.Sprintf("%s:%d", name, line)
	}
	if err == nil {
		err = list.check()
	}
	if err != nil {
		return nil, api.Errorf(api.Invalid, "%s: %s", name, strings.TrimPrefix(err.Error(), "toml: ")).WithHint("%s", example)
	}
	return list, nil
}

func knownKeys() (keys []string) {
	for _, table := range []any{List{}, provider{}, size{}} {
		for field := range reflect.TypeOf(table).Fields() {
			keys = append(keys, field.Tag.Get("toml"))
		}
	}
	return keys
}

func (l *List) date() string { return strings.TrimSpace(fmt.Sprint(l.Date)) }

func (l *List) check() error {
	if l.Date == nil {
		return errors.New(`it has no date; begin it with a line such as date = "2026-10-02"`)
	}
	if _, err := time.Parse(time.DateOnly, l.date()); err != nil {
		return fmt.Errorf("%.40q is not a date in the form 2026-10-02", l.date())
	}
	if len(l.Providers) == 0 || len(l.Providers) > maxProviders {
		return fmt.Errorf("it must have 1 to %d tables headed [[provider]]", maxProviders)
	}
	for i, p := range l.Providers {
		if strings.TrimSpace(p.Name) == "" {
			return fmt.Errorf("provider number %d has no name", i+1)
		}
		if slices.ContainsFunc(l.Providers[:i], func(other provider) bool { return other.Name == p.Name }) {
			return fmt.Errorf("%.60q is listed twice", p.Name)
		}
		if err := p.check(); err != nil {
			return fmt.Errorf("%.60q: %w", p.Name, err)
		}
	}
	return nil
}

func (p provider) check() error {
	switch {
	case p.CPU.hourly+p.Memory.hourly+p.Disk.hourly+p.Base.hourly+p.Fee.n == 0 && len(p.Sizes) == 0:
		return errors.New("it has no price; give cpu, memory, disk, base, sizes or fee")
	case p.CPUBilled.word == peak:
		return errors.New("only memory can be billed by its peak")
	case p.VCPUsPerCPU.n != 0 && p.VCPUsPerCPU.n < 0.01:
		return errors.New("vcpus-per-cpu is at least 0.01, and usually 1 or 2")
	case p.CPUShare.n > 1:
		return errors.New("cpu-share is a part of 1, such as 0.25")
	case slices.ContainsFunc(p.Sizes, func(s size) bool { return s.Memory.n == 0 || s.Price.hourly == 0 }):
		return errors.New("each of its sizes needs memory and price")
	}
	return nil
}
