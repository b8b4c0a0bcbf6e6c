package console

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/coder/websocket"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
	"github.com/paddock-sandbox/paddock/internal/tail"
)

const (
	desktopLabel       = "paddock.desktop.v1"
	screenStartTimeout = 2 * time.Minute
	maxScreenTalkBytes = 1 << 10
)

// display says how a desktop's VNC server is reached. The guest chooses both values.
type display struct {
	Port     int    `json:"port"`
	Password string `json:"password"`
}

func (c *console) isDesktop(ctx context.Context, ref string) (bool, error) {
	image, err := c.client.InspectImage(ctx, ref)
	if err != nil {
		return false, err
	}
	_, labelled := image.Labels[desktopLabel]
	return labelled, nil
}

// startScreen starts the desktop and its VNC server, unless they are running.
func (c *console) startScreen(ctx context.Context, id string) (found display, err error) {
	stdout, stderr := &tail.Buffer{Limit: maxScreenTalkBytes}, &tail.Buffer{Limit: maxScreenTalkBytes}
	command := api.Command{Argv: []api.Text{"paddock-desktop", "screen"}, TimeoutMS: screenStartTimeout.Milliseconds()}
	exit, err := c.client.Exec(ctx, id, command, client.Streams{Stdout: stdout, Stderr: stderr})
	answer, _ := stdout.Read()
	complaint, _ := stderr.Read()
	switch {
	case err != nil:
		return found, err
	case exit.Status == api.StatusNotFound:
		return found, api.Errorf(api.Unsupported, "this sandbox has no desktop").WithHint("`paddock create --image desktop` makes one that has.")
	case exit.Status != 0 || json.Unmarshal([]byte(answer), &found) != nil:
		return found, api.Errorf(api.Unavailable, "the desktop did not start (status %d) %s", exit.Status, complaint)
	}
	return found, wire.CheckPort(found.Port)
}

// screen joins the page to a VNC server. The page's own code decodes what that sends.
func (c *console) screen(w http.ResponseWriter, r *http.Request) error {
	port, _ := strconv.Atoi(r.URL.Query().Get("port")) // Dial refuses 0
	inside, err := c.client.Dial(r.Context(), r.PathValue("id"), port)
	if err != nil {
		return err
	}
	defer inside.Close()
	return converse(w, r, func(ctx context.Context, conn *websocket.Conn) error {
		page := websocket.NetConn(ctx, conn, websocket.MessageBinary)
		go func() {
			_, _ = io.Copy(inside, page)
			_ = inside.Close()
		}()
		_, _ = io.Copy(page, inside) // the page sees the end either way
		return nil
	})
}
