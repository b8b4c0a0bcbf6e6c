//go:build linux

package sandbox

import "github.com/paddock-sandbox/paddock/api"

const (
	maxLabels          = 64
	maxLabelKeyBytes   = 128
	maxLabelValueBytes = 1024
)

func checkLabels(labels map[string]string) error {
	if len(labels) > maxLabels {
		return api.Errorf(api.Invalid, "a sandbox has at most %d labels", maxLabels)
	}
	for key, value := range labels {
		if key == "" || len(key) > maxLabelKeyBytes || len(value) > maxLabelValueBytes {
			return api.Errorf(api.Invalid, "the label %.40q is out of range", key).
				WithHint("A key has 1 to %d bytes, and a value up to %d.", maxLabelKeyBytes, maxLabelValueBytes)
		}
	}
	return nil
}
