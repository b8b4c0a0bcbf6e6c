//go:build linux

package daytona

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/adapter"
	"github.com/paddock-sandbox/paddock/internal/e2b"
	"github.com/paddock-sandbox/paddock/internal/edge"
)

const (
	gibibyte        = 1 << 30
	defaultAutoStop = 15 // minutes
	autoStopSlack   = 30 * time.Second
	// never, in minutes, stands for an auto-stop of 0.
	never = 10 * 365 * 24 * 60
)

// plainImage matches the Dockerfile that the SDK writes for an image's name.
var plainImage = regexp.MustCompile(`^FROM (\S+)\s*$`)

// notes are kept with a sandbox. Fields may be added, never changed.
type notes struct {
	Network  network `json:"network"`
	AutoStop uint32  `json:"auto_stop"`
}

type createRequest struct {
	network
	Name, Snapshot string
	BuildInfo      *struct {
		DockerfileContent string
		ContextHashes     []string
	}
	Env, Labels        map[string]string
	Public             bool
	CPU, Memory, Disk  uint16
	AutoStopInterval   *uint32
	AutoDeleteInterval *int
}

func (r createRequest) template() (string, error) {
	if r.BuildInfo == nil {
		return r.Snapshot, nil
	}
	from := plainImage.FindStringSubmatch(r.BuildInfo.DockerfileContent)
	if from == nil || len(r.BuildInfo.ContextHashes) > 0 || r.Snapshot != "" {
		return "", adapter.Refuse("the building of an Image").WithHint("Give the name of a template, or of an image that the operator has pulled.")
	}
	return from[1], nil
}

func create(c *call) (any, error) {
	var request createRequest
	if err := c.Read(&request); err != nil {
		return nil, err
	}
	kept := notes{request.network, *cmp.Or(request.AutoStopInterval, new(uint32(defaultAutoStop)))}
	autoDelete := *cmp.Or(request.AutoDeleteInterval, new(-1))
	if autoDelete > 0 {
		return nil, adapter.Refuse("an autoDeleteInterval above 0").WithHint("Make the sandbox ephemeral, or delete it yourself.")
	}
	template, badImage := request.template()
	reach, badNetwork := request.reach()
	if err := cmp.Or(badImage, badNetwork); err != nil {
		return nil, err
	}
	id, err := c.Control.Place(c, e2b.Order{
		Foreign:  e2b.Foreign{Vendor: vendor, Name: request.Name, Notes: adapter.Encode(kept)},
		Template: template, Env: request.Env, Labels: request.Labels, Reach: reach, PublicPorts: request.Public,
		Limits: api.Limits{CPUs: float64(request.CPU), MemoryBytes: int64(request.Memory) * gibibyte, DiskBytes: int64(request.Disk) * gibibyte},
		Term:   time.Duration(min(cmp.Or(kept.AutoStop, never), never)) * time.Minute, Ephemeral: autoDelete == 0,
	})
	return reloaded(c, id, err)
}

// reloaded describes a sandbox after a change, unless that failed.
func reloaded(c *call, id string, failure error) (any, error) {
	if failure != nil {
		return nil, failure
	}
	if err := c.Load(id); err != nil {
		return nil, err
	}
	return info(c)
}

func info(c *call) (any, error) { return describe(c, c.Box), nil }

func stateOf(box e2b.Lent) string {
	if box.Suspended() {
		return "stopped"
	}
	return "started"
}

func describe(c *call, box e2b.Lent) object {
	kept, autoDelete := adapter.Notes[notes](box), -1
	if adapter.Ephemeral(box) {
		autoDelete = 0
	}
	labels := map[string]string{}
	maps.Copy(labels, box.Labels)
	return object{
		"id": box.ID, "name": adapter.Name(box), "organizationId": box.Team, "snapshot": box.Image, "user": box.Access.User,
		"state": stateOf(box), "labels": labels, "public": box.Access.TrafficToken == "", "target": "paddock", "createdAt": box.CreatedAt,
		"cpu": box.Limits.CPUs, "gpu": 0, "memory": float64(box.Limits.MemoryBytes) / gibibyte, "disk": float64(box.Limits.DiskBytes) / gibibyte,
		"autoStopInterval": kept.AutoStop, "autoDeleteInterval": autoDelete, "toolboxProxyUrl": c.Front.Status.URL + "/" + vendor + toolboxPath,
		// The SDK reads the network's fields only if env is there. Its values are not given back.
		"env": object{}, "networkBlockAll": len(box.Network.Allow) == 0,
		"networkAllowList": kept.Network.NetworkAllowList, "domainAllowList": kept.Network.DomainAllowList,
	}
}

func list(c *call) (any, error) {
	var labels map[string]string
	if json.Unmarshal([]byte(cmp.Or(c.Query("labels"), "{}")), &labels) != nil {
		return nil, api.Errorf(api.Invalid, "labels must be a JSON object of strings")
	}
	states := splitList(strings.Join(c.R.URL.Query()["states"], ","))
	begins := func(text, parameter string) bool {
		return strings.HasPrefix(strings.ToLower(text), strings.ToLower(c.Query(parameter)))
	}
	all, err := c.Control.LentTo(c, vendor)
	if err != nil {
		return nil, err
	}
	found := slices.DeleteFunc(all, func(box e2b.Lent) bool {
		for name, value := range labels {
			if got, has := box.Labels[name]; !has || got != value {
				return true
			}
		}
		return !begins(box.ID, "id") || !begins(adapter.Name(box), "name") || len(states) > 0 && !slices.Contains(states, stateOf(box))
	})
	page, next, err := adapter.Page(c, found, false, adapter.ByCreation)
	return object{"items": adapter.Each(page, func(box e2b.Lent) object { return describe(c, box) }), "nextCursor": next}, err
}

func start(c *call) (any, error) {
	_, err := c.Control.Restart(c, c.Box)
	return reloaded(c, c.Box.ID, err)
}

func stop(c *call) (any, error) {
	if adapter.Ephemeral(c.Box) {
		return remove(c)
	}
	return reloaded(c, c.Box.ID, c.Stop())
}

func remove(c *call) (any, error) {
	last := describe(c, c.Box)
	last["state"] = "destroyed"
	return last, c.Remove()
}

func setLabels(c *call) (any, error) {
	var request struct{ Labels map[string]string }
	if err := c.Read(&request); err != nil {
		return nil, err
	}
	return object{"labels": request.Labels}, c.Control.SetLabels(c, c.Box, request.Labels)
}

func previewLink(c *call) (any, error) {
	port, err := strconv.ParseUint(c.R.PathValue("port"), 10, 16)
	if err != nil || port == 0 || port == edge.EnvdPort || port == edge.InterpreterPort {
		return nil, api.Errorf(api.Invalid, "a port is from 1 to 65535, and neither %d nor %d", edge.EnvdPort, edge.InterpreterPort)
	}
	return object{"sandboxId": c.Box.ID, "url": c.Front.PortURL(c.Box.ID, int(port)), "token": c.Box.Access.TrafficToken}, nil
}
