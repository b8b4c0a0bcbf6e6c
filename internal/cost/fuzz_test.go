package cost

import (
	"encoding/json"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

func FuzzPriceList(f *testing.F) {
	const start = "date = 2026-01-01\n[[provider]]\nname = 'a'\n"
	f.Add(start + "cpu = '0.05/h'\ncpu-billed = 'used'\ncpu-share = 0.25\nvcpus-per-cpu = 2\nround-up = '1m'\nfee = 1_0\n")
	f.Add(start + "sizes = [{vcpu = 2, memory = '4G', price = '1/month'}]\nsmallest-memory = '1G'\ncredit = 5\n")
	f.Add(start + "cpu = '1/h'\nvcpus-per-cpu = 1e-320\n")
	f.Fuzz(func(t *testing.T, text string) {
		list, err := Parse("file", text)
		if err != nil {
			if !api.IsKind(err, api.Invalid) {
				t.Fatalf("got %v", err)
			}
			return
		}
		report := list.Price(Plan{VCPUs: 2, GiB: 4, Hours: 100, Busy: 0.5}, 0)
		if _, err := json.Marshal(report); err != nil { // as for a price that is not a number
			t.Fatal(err)
		}
		for _, quote := range report.Quotes {
			if quote.UsageUSD < 0 || quote.TotalUSD < 0 {
				t.Fatalf("got %+v", quote)
			}
		}
	})
}
