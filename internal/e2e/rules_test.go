//go:build linux

package e2e

import (
	"path/filepath"
	"testing"
)

func TestAnApprovalCoversWhatAPresetMeans(t *testing.T) {
	e := NewOrdinary(t)
	e.Lab()
	preset := filepath.Join(e.PaddockHome, "presets", "work.toml")
	e.WriteFile(preset, "allow = ['a.example']\n")
	e.WriteFile("paddock.toml", "allow = ['@work']\n")
	e.Run("run", "--", "true").WantStatus(125).WantInStderr("which means a.example", "paddock config approve")
	e.Must("config", "approve")
	e.Run("run", "--", "true").WantStatus(0)
	e.WriteFile(preset, "allow = ['a.example', '*']\n")
	e.Run("run", "--", "true").WantStatus(125).WantInStderr("which means a.example, *")
	e.Run("create", "--no-project-config", "--allow", "@nmp").WantStatus(1).WantInStderr("Did you mean @npm?")
}

func TestAPresetPointsItsToolAtTheMirror(t *testing.T) {
	e := NewOrdinary(t)
	e.Lab()
	e.WriteFile(filepath.Join(e.Home, ".condarc"), "channel_alias: https://me:hunter2@mirror.example/conda\n")
	e.Run("run", "--allow", "@conda", "--", "cat", "/etc/conda/.condarc").
		WantStatus(0).WantStdout("channel_alias: https://mirror.example/conda\n").WantInStderr("your login for mirror.example stays outside")
	e.Run("run", "--", "cat", "/etc/conda/.condarc").WantStatus(1)
}
