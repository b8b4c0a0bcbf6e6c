//go:build linux

package e2e

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/e2b"
)

// teamCaller makes calls with one team's key.
type teamCaller struct {
	t *testing.T
	*Server
	key string
}

func (c teamCaller) do(method, path, body string) (int, string) {
	return c.Call(method, path, body, "X-API-Key", c.key)
}

func (c teamCaller) must(method, path, body string) (fields map[string]any) {
	c.t.Helper()
	status, reply := c.do(method, path, body)
	if status >= http.StatusMultipleChoices {
		c.t.Fatalf("%s %s: %d %s", method, path, status, reply)
	}
	_ = json.Unmarshal([]byte(reply), &fields) // not every reply is an object
	return fields
}

// teamBodies has each route whose body names something, or that needs a body.
var teamBodies = map[string]string{
	"POST /sandboxes":                              `{"templateID": "{snapshot}"}`,
	"POST /v2/sandboxes":                           `{"templateID": "base", "volumeMounts": [{"name": "{volume}", "path": "/mnt/v"}]}`,
	"POST /sandboxes/{sandbox}/timeout":            `{"timeout": 600}`,
	"POST /templates/tags":                         `{"target": "{snapshot}", "tags": ["more"]}`,
	"DELETE /templates/tags":                       `{"name": "{snapshot}", "tags": ["more"]}`,
	"POST /secrets/{secret}":                       `{"value": "made-up-2"}`,
	"POST /v2/templates/{template}/builds/{build}": `{"fromTemplate": "missing"}`,
}

// teamOpenRoutes name nothing of a team's, so that any team may call them. Each has its body here.
var teamOpenRoutes = map[string]string{
	"GET /teams": "", "GET /sandboxes": "", "GET /v2/sandboxes": "", "GET /snapshots": "", "GET /templates": "", "GET /secrets": "", "GET /volumes": "",
	"POST /secrets": `{"name": "second", "value": "made-up-3"}`, "POST /volumes": `{"name": "second"}`, "POST /v3/templates": `{"name": "second"}`,
}

// teamOrder puts last the routes that would take from the others what they need.
var teamOrder = []string{
	"POST /sandboxes/{sandbox}/pause", "DELETE /sandboxes/{sandbox}", "DELETE /templates/{template}", "DELETE /secrets/{secret}",
	"POST /volumecontent/{volume}/dir", "DELETE /volumecontent/{volume}/path", "DELETE /volumes/{volume}",
}

func TestE2BKeepsTeamsApartOnEveryRoute(t *testing.T) {
	e := New(t)
	s := serveBase(e)
	owner, other := teamCaller{t, s, s.Key}, teamCaller{t, s, s.NewKey("other")}
	const hash = "0123456789abcdef"
	box := owner.must("POST", "/v2/sandboxes", `{}`)["sandboxID"].(string)
	volume, build := owner.must("POST", "/volumes", `{"name": "owned"}`), owner.must("POST", "/v3/templates", `{"name": "owned"}`)
	names := map[string]string{
		"{sandbox}": box, "{volume}": volume["volumeID"].(string), "{template}": build["templateID"].(string), "{build}": build["buildID"].(string),
		"{snapshot}": owner.must("POST", "/sandboxes/"+box+"/snapshots", `{"memory": false}`)["snapshotID"].(string),
		"{secret}":   owner.must("POST", "/secrets", `{"name": "owned", "value": "made-up-1"}`)["secretID"].(string),
	}
	pairs := []string{"{hash}", hash, "{part}", "tags", "{team}", "default"}
	for mark, name := range names {
		pairs = append(pairs, mark, name)
	}
	fill := strings.NewReplacer(pairs...).Replace
	otherTemplate := other.must("POST", "/v3/templates", `{"name": "theirs"}`)["templateID"].(string)
	offer := func(c teamCaller, template string) map[string]any {
		return c.must("GET", "/templates/"+template+"/files/"+hash, "")
	}
	tokens := map[string]string{owner.key: volume["token"].(string), other.key: other.must("POST", "/volumes", `{"name": "theirs"}`)["token"].(string)}
	signatures := map[string]string{}
	_, signatures[owner.key], _ = strings.Cut(offer(owner, names["{template}"])["url"].(string), "?")
	_, signatures[other.key], _ = strings.Cut(offer(other, otherTemplate)["url"].(string), "?")

	try := func(c teamCaller, route string) (int, string) {
		method, path, _ := strings.Cut(route, " ")
		body := fill(cmp.Or(teamBodies[route], teamOpenRoutes[route]))
		switch path = fill(path); {
		case strings.HasPrefix(path, "/uploads/"):
			return c.do(method, path+"?"+signatures[c.key], "content")
		case strings.HasPrefix(path, "/volumecontent/"):
			at := cmp.Or(map[string]string{"GET /volumecontent/{volume}/dir": "/", "POST /volumecontent/{volume}/dir": "/dir"}[route], "/file")
			if method == "PUT" {
				at += "&force=true"
			}
			return c.Call(method, path+"?path="+at, "", "X-API-Key", c.key, "Authorization", "Bearer "+tokens[c.key])
		}
		return c.do(method, path, body)
	}
	try(owner, "PUT /volumecontent/{volume}/file")
	routes := e2b.Routes()
	slices.SortStableFunc(routes, func(a, b string) int { return slices.Index(teamOrder, a) - slices.Index(teamOrder, b) })
	for _, route := range routes {
		status, reply := try(other, route)
		if _, open := teamOpenRoutes[route]; !open && status != http.StatusNotFound && status != http.StatusUnauthorized {
			t.Errorf("%s answered another team with %d: %s", route, status, reply)
		} else if open && (status >= http.StatusMultipleChoices || strings.Contains(reply, "owned") || strings.Contains(reply, box) || strings.Contains(reply, names["{snapshot}"])) {
			t.Errorf("%s gave another team %d: %s", route, status, reply)
		}
		if status, _ := try(teamCaller{t, s, ""}, route); status != http.StatusUnauthorized {
			t.Errorf("%s answered no key with %d", route, status)
		}
		if method, path, _ := strings.Cut(route, " "); !strings.Contains(path, "/volumecontent/") && !strings.Contains(path, "/uploads/") {
			if _, reply := owner.do(method, fill(path)+"?stray=1", ""); !strings.Contains(reply, "stray") {
				t.Errorf("%s ignored a parameter: %s", route, reply)
			}
		}
		if route == "DELETE /volumes/{volume}" {
			for _, each := range e.Sandboxes() {
				owner.must("DELETE", "/sandboxes/"+each.ID, "")
			}
		}
		// The control: the very same call works for the owner.
		if status, reply := try(owner, route); status >= http.StatusMultipleChoices {
			t.Errorf("%s answered its owner with %d: %s", route, status, reply)
		}
	}
	if offer(other, otherTemplate)["present"] != false {
		t.Error("one team's upload is there for another")
	}
	e.Run("audit", "--team", "default", "-n", "0").WantInStdout("/volumecontent/", "/uploads/")
}

func TestE2BKeysSeeNothingOfTheOperators(t *testing.T) {
	e := New(t)
	s := serveBase(e, "--default-egress", "public")
	c := teamCaller{t, s, s.Key}
	own := e.Create("--image", "base", "--name", "own")
	e.Must("snapshot", own, "kept")
	e.Must("volume", "create", "own")
	for _, template := range []string{"host", "kept", e.Inspect(own).ImageDigest, "base@" + e.Inspect(own).ImageDigest} {
		if status, reply := c.do("POST", "/v2/sandboxes", `{"templateID": "`+template+`"}`); status != http.StatusNotFound {
			t.Errorf("a key started from %s: %d %s", template, status, reply)
		}
	}
	for _, path := range []string{"/sandboxes/own", "/sandboxes/" + own, "/volumes/own"} {
		if status, reply := c.do("GET", path, ""); status != http.StatusNotFound {
			t.Errorf("a key read %s: %d %s", path, status, reply)
		}
	}

	// What a team has outlasts the server, and counts against its quota.
	made := c.must("POST", "/v2/sandboxes", `{}`)
	box := "/sandboxes/" + made["sandboxID"].(string)
	if c.must("GET", box, "")["allowInternetAccess"] != true {
		t.Error("--default-egress opened nothing")
	}
	c.must("POST", "/secrets", `{"name": "key", "value": "made-up"}`)
	e.Must("team", "set", "default", "--sandboxes", "1")
	s.Signal(syscall.SIGTERM)
	s.Wait().WantStatus(0)
	c.Server = e.Serve("--max-egress", "closed")
	if status, reply := c.do("PUT", box+"/network", `{"allow_internet_access": true}`); status != http.StatusForbidden {
		t.Errorf("against --max-egress, an update gave %d: %s", status, reply)
	}
	c.must("GET", "/secrets/key", "")
	if again := c.must("POST", box+"/connect", ""); again["envdAccessToken"] != made["envdAccessToken"] {
		t.Error("the token changed with the server")
	}
	if status, reply := c.do("POST", "/v2/sandboxes", `{}`); status != http.StatusTooManyRequests {
		t.Errorf("past the quota, a create gave %d: %s", status, reply)
	}

	// A build under way is a sandbox too.
	if status, reply := c.do("POST", "/v3/templates", `{"name": "slow"}`); status != http.StatusTooManyRequests {
		t.Errorf("past the quota, a build gave %d: %s", status, reply)
	}
	c.must("DELETE", box, "")
	ask := func() string {
		return "/v2/templates/slow/builds/" + c.must("POST", "/v3/templates", `{"name": "slow"}`)["buildID"].(string)
	}
	running, waiting := ask(), ask()
	c.must("POST", running, `{"steps": [{"type": "RUN", "args": ["sleep 600"]}]}`)
	for _, path := range []string{waiting, "/v2/sandboxes"} {
		if status, reply := c.do("POST", path, `{}`); status != http.StatusTooManyRequests {
			t.Errorf("beside a build, %s gave %d: %s", path, status, reply)
		}
	}
}
