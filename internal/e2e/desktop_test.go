//go:build linux

package e2e

import (
	"fmt"
	"image/color"
	"image/png"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
)

func TestDesktop(t *testing.T) {
	e := NewOrdinary(t)
	e.UseBuiltIn("desktop")
	e.Lab().HTTPS("a.example.com", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "<title>the lab saw %s</title>", r.Header.Get("X-Key"))
	}))
	s := e.Serve()
	s.Node("desktop.mjs").Run().WantStatus(0)
	green, blue := color.RGBA{G: 255, A: 255}, color.RGBA{B: 255, A: 255}
	for name, want := range map[string]color.RGBA{"clicked-1.png": green, "clicked-2.png": blue, "clicked-3.png": green} {
		shot, err := png.Decode(strings.NewReader(e.ReadFile(filepath.Join(e.Root, "node", name))))
		e.must(err)
		if got := color.RGBAModel.Convert(shot.At(200, 600)); got != want {
			t.Errorf("the button in %s is %v, not %v", name, got, want)
		}
	}

	// Without an SDK, one command starts it, also over what a stop has left behind.
	id := e.Create("--image", "desktop")
	for _, size := range []string{"800x600", "640x480"} {
		guestShell(e, id, "paddock-desktop start "+size+" && xdotool getdisplaygeometry").WantStdout(strings.Replace(size, "x", " ", 1) + "\n")
		e.Must("stop", id)
	}
}
