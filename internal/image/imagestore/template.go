//go:build linux

package imagestore

import (
	"encoding/json"

	"github.com/paddock-sandbox/paddock/api"
)

// Template returns the image's start and ready commands, or nil if it has none that can be read.
func (img *Image) Template() *api.Template {
	var template api.Template
	if json.Unmarshal([]byte(img.Config.Config.Labels[api.TemplateLabel]), &template) != nil || template.Start+template.Ready == "" {
		return nil
	}
	return &template
}
