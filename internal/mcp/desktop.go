package mcp

import (
	"bytes"
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
)

const (
	// onDisplay begins each script.
	onDisplay = `export DISPLAY=:0 LC_ALL=C.UTF-8
if command -v paddock-desktop >/dev/null; then paddock-desktop start >&2; fi
`
	shoot = `file=$(mktemp --suffix .png); trap 'rm -f "$file"' EXIT; scrot --pointer --overwrite "$file"; cat "$file"`
	// point fails off the screen, where X would act at the nearest edge instead.
	point = `read -r width height <<END
$(xdotool getdisplaygeometry)
END
[ -n "$width" ]
[ "$1" -ge 0 ] && [ "$1" -lt "$width" ] && [ "$2" -ge 0 ] && [ "$2" -lt "$height" ] ||
	{ echo "that is outside the screen, which has $width by $height pixels" >&2; exit 1; }
xdotool mousemove "$1" "$2" click --repeat "$4" --delay 30 "$3"`

	maxClicks     = 3
	maxNotches    = 100
	maxTypedBytes = 4000
)

// X's numbers for the buttons, and for the ways that the wheel turns.
var (
	buttons = map[string]int{"left": 1, "middle": 2, "right": 3}
	wheel   = map[string]int{"up": 4, "down": 5, "left": 6, "right": 7}
)

type pointArguments struct {
	target
	X int `json:"x" jsonschema:"Pixels from the left edge of a screenshot."`
	Y int `json:"y" jsonschema:"Pixels from its top edge."`
}

type clickArguments struct {
	pointArguments
	Button string `json:"button,omitempty" jsonschema:"left (the default), middle or right."`
	Count  int    `json:"count,omitempty" jsonschema:"2 for a double click, 3 for a triple one."`
}

type scrollArguments struct {
	pointArguments
	Direction string `json:"direction" jsonschema:"up, down, left or right."`
	Amount    int    `json:"amount,omitempty" jsonschema:"Notches of the wheel. The default is 3."`
}

type typeArguments struct {
	target
	Text string `json:"text"`
}

type keyArguments struct {
	target
	Keys string `json:"keys" jsonschema:"X's name for a key, or several joined by +, such as Return, Escape, Page_Down or ctrl+l. Spaces separate presses."`
}

func (s *server) addDesktopTools() {
	addInside(s, "screenshot", reads, "Look at the screen of a sandbox's desktop. "+
		"To open a program there, use run_command in the background, with DISPLAY=:0.", s.screenshot)
	addInside(s, "click", acts, "Move the mouse to a point on a sandbox's desktop, and click.", s.click)
	addInside(s, "scroll", acts, "Move the mouse to a point on a sandbox's desktop, and turn the wheel.", s.scroll)
	addInside(s, "type_text", acts, "Type text into the focused window of a sandbox's desktop.", s.typeText)
	addInside(s, "press_key", acts, "Press keys, or combinations of them, on a sandbox's desktop.", s.pressKey)
}

// bounded drops what comes once it holds more than any image may have.
type bounded struct{ bytes.Buffer }

func (b *bounded) Write(data []byte) (int, error) {
	if b.Len() > maxImageBytes {
		return len(data), nil
	}
	return b.Buffer.Write(data)
}

// onDesktop runs a script, and returns its output. What a model wrote travels only in args.
func (s *server) onDesktop(ctx context.Context, id, script string, args ...string) ([]byte, error) {
	var output bounded
	problem := newClip("")
	argv := api.Texts(append([]string{"sh", "-ec", onDisplay + script, "sh"}, args...))
	// The guest is given no timeout, which would later end a desktop that this call has started.
	exit, err := s.exec(ctx, id, api.Command{Argv: argv}, usualTimeout*time.Second, client.Streams{Stdout: &output, Stderr: problem})
	if err != nil {
		return nil, err
	}
	// xdotool only warns of a key that it does not know.
	if text := strings.TrimSpace(problem.String()); exit.Status != 0 || strings.Contains(text, "No such key name") {
		return nil, api.Errorf(api.Invalid, "%s", cmp.Or(text, describeExit(exit)))
	}
	return output.Bytes(), nil
}

func (s *server) act(ctx context.Context, id, script string, args ...string) (*result, error) {
	_, err := s.onDesktop(ctx, id, script, args...)
	return say("Done. A screenshot shows the effect."), err
}

func (s *server) screenshot(ctx context.Context, id string, _ target) (*result, error) {
	image, err := s.onDesktop(ctx, id, shoot)
	if err != nil {
		return nil, err
	}
	if !isImage(image) {
		return nil, api.Errorf(api.Conflict, "the sandbox's scrot gave no image")
	}
	return showImage(image)
}

func (s *server) press(ctx context.Context, id string, at pointArguments, button, times int) (*result, error) {
	return s.act(ctx, id, point, strconv.Itoa(at.X), strconv.Itoa(at.Y), strconv.Itoa(button), strconv.Itoa(times))
}

func (s *server) click(ctx context.Context, id string, in clickArguments) (*result, error) {
	button := buttons[cmp.Or(in.Button, "left")]
	if button == 0 || in.Count < 0 || in.Count > maxClicks {
		return nil, api.Errorf(api.Invalid, "button must be left, middle or right, and count from 1 to %d", maxClicks)
	}
	return s.press(ctx, id, in.pointArguments, button, max(in.Count, 1))
}

func (s *server) scroll(ctx context.Context, id string, in scrollArguments) (*result, error) {
	if wheel[in.Direction] == 0 || in.Amount < 0 || in.Amount > maxNotches {
		return nil, api.Errorf(api.Invalid, "direction must be up, down, left or right, and amount from 1 to %d", maxNotches)
	}
	return s.press(ctx, id, in.pointArguments, wheel[in.Direction], cmp.Or(in.Amount, 3))
}

func (s *server) typeText(ctx context.Context, id string, in typeArguments) (*result, error) {
	if len(in.Text) > maxTypedBytes {
		return nil, api.Errorf(api.Invalid, "at most %d bytes can be typed at once", maxTypedBytes).WithHint("Send it in parts.")
	}
	return s.act(ctx, id, `xdotool type -- "$1"`, in.Text)
}

// pressKey starts xdotool for each, since it would take a later word for a command of its own.
func (s *server) pressKey(ctx context.Context, id string, in keyArguments) (*result, error) {
	keys := strings.Fields(in.Keys)
	if len(keys) == 0 {
		return nil, api.Errorf(api.Invalid, "keys is empty").WithHint("The space bar is called space.")
	}
	return s.act(ctx, id, `for key; do xdotool key -- "$key"; done`, keys...)
}
