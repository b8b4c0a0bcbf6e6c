//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	sealed "github.com/paddock-sandbox/paddock/internal/lab"
)

const (
	downloadBytes = 500 << 20
	smallRequests = 200

	// The same server answers for both, and only the second is inspected.
	passedHost    = "passed.example.com"
	inspectedHost = "inspected.example.com"
)

func init() { register("egress", measureEgress) }

// fetcher runs curl in a sandbox, and returns what it prints.
type fetcher func(args ...string) (string, error)

// measureEgress runs the host's curl in Paddock and in runsc with its own proxy, in one sealed network.
func measureEgress(l *lab) (results []result, err error) {
	if os.Geteuid() != 0 {
		fmt.Fprintln(os.Stderr, "left out: the peer's network needs root")
		return nil, nil
	}
	defer func() {
		if failure := recover(); failure != nil {
			err = fmt.Errorf("%v", failure)
		}
	}()
	network := sealed.New(labOwner{l})
	for _, host := range []string{passedHost, inspectedHost} {
		network.HTTP(host, http.HandlerFunc(serveSizes))
		network.HTTPS(host, http.HandlerFunc(serveSizes))
	}
	ours, oursErr := l.curlInPaddock(network)
	peer, peerErr := l.curlInRunsc(network)
	if err := errors.Join(oursErr, peerErr); err != nil {
		return nil, err
	}
	for _, way := range []struct {
		name, url, version string
		maxRatio           float64 // of times: 0.8 of the peer's throughput, or half of that
	}{
		{"HTTPS", "https://" + passedHost, "--http2", 1 / 0.8},
		{"plain HTTP", "http://" + passedHost, "--http1.1", 1 / 0.8},
		{"inspected HTTP/1.1", "https://" + inspectedHost, "--http1.1", 1 / 0.4},
		{"inspected HTTP/2", "https://" + inspectedHost, "--http2", 1 / 0.4},
	} {
		download := result{name: "download 500 MiB, " + way.name, unit: "ms", peerName: "netgofer", maxRatio: way.maxRatio}
		request := result{name: "kept-alive request, " + way.name, unit: "µs", peerName: "netgofer"}
		event := result{name: "first byte of a stream, " + way.name, unit: "µs", peerName: "netgofer"}
		round := func(curl fetcher, downloads, requests, events *samples) func() error {
			return func() error {
				return errors.Join(
					curl.addTime(downloads, 1e3, "time_total", way.version, way.url+"/large"),
					curl.addTime(requests, 1e6, "time_total", way.version, fmt.Sprintf("%s/small?[1-%d]", way.url, smallRequests)),
					curl.addTime(events, 1e6, "time_starttransfer", way.version, way.url+"/events?[1-20]"))
			}
		}
		err := repeat(l.slowRounds(), round(ours, &download.ours, &request.ours, &event.ours), round(peer, &download.peer, &request.peer, &event.peer))
		if err != nil {
			return results, err
		}
		const allowance = 1000 // µs
		request.maxValue, event.maxValue = math.Round(request.peer.median()+allowance), math.Round(event.peer.median()+allowance)
		results = append(results, download, request, event)
	}
	return results, nil
}

// addTime adds the median of one of curl's times, over all the URLs that its arguments name.
func (curl fetcher) addTime(to *samples, perSecond float64, variable string, args ...string) error {
	out, err := curl(append([]string{"-fsS", "-o", "/dev/null", "-w", "%{" + variable + "}\n"}, args...)...)
	if err != nil {
		return err
	}
	var times samples
	for field := range strings.FieldsSeq(out) {
		seconds, err := strconv.ParseFloat(field, 64)
		if err != nil {
			return fmt.Errorf("curl said %q", out)
		}
		times = append(times, seconds*perSecond)
	}
	*to = append(*to, times.median())
	return nil
}

func serveSizes(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/large":
		w.Header().Set("Content-Length", strconv.Itoa(downloadBytes))
		chunk := make([]byte, 1<<20)
		for range downloadBytes / len(chunk) {
			_, _ = w.Write(chunk)
		}
	case "/events":
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "data: first\n\n")
		_ = http.NewResponseController(w).Flush()
		time.Sleep(20 * time.Millisecond) // which a gateway that buffers would add
	default:
		fmt.Fprint(w, "ok")
	}
}

// labOwner ends the sealed network with the group. Its failures come as panics.
type labOwner struct{ *lab }

func (labOwner) Helper()           {}
func (labOwner) Fatal(args ...any) { panic(fmt.Sprint(args...)) }
func (o labOwner) Cleanup(undo func()) {
	o.undo = append(o.undo, func() error { undo(); return nil })
}

func (l *lab) commandIn(network *sealed.Lab, argv ...string) *exec.Cmd {
	argv = network.Wrap(os.Geteuid(), os.Getegid(), l.dir, argv...)
	cmd := l.command(argv[0], argv[1:]...)
	cmd.Env = append(cmd.Env, network.Environ()...)
	return cmd
}

// newPaddockIn is newPaddock with the daemon inside the sealed network.
func (l *lab) newPaddockIn(network *sealed.Lab) (*paddock, error) {
	p, err := l.newPaddock()
	if err != nil {
		return nil, err
	}
	if err := p.close(); err != nil {
		return nil, err
	}
	start := l.commandIn(network, l.programs.paddock, "ls")
	start.Env = append(start.Env, "PADDOCK_HOME="+p.home, "PADDOCK_POOL_MEMORY=0")
	_, err = output(start)
	return p, err
}

func (l *lab) curlInPaddock(network *sealed.Lab) (fetcher, error) {
	p, err := l.newPaddockIn(network)
	if err != nil {
		return nil, err
	}
	id, err := p.cli("create", "--allow", passedHost, "--allow", "GET "+inspectedHost)
	return func(args ...string) (string, error) {
		return p.cli(append([]string{"exec", id, "--", "curl"}, args...)...)
	}, err
}

// curlInRunsc gives the peer an interface to copy, with the same packet size as Paddock's link.
func (l *lab) curlInRunsc(network *sealed.Lab) (fetcher, error) {
	bundle := filepath.Join(l.dir, "peer")
	const script = `mkdir -p "$0/state"
		ip link add eth0 mtu 65520 type veth peer name unused
		ip address add 10.99.0.2/24 dev eth0
		ip link set eth0 up
		ip route add default via 10.99.0.1 dev eth0 onlink`
	_, err := output(l.commandIn(network, "sh", "-ec", script, bundle))
	common := []string{"/usr/bin/curl", "--cacert", "/ca.pem"}
	for _, host := range []string{passedHost, inspectedHost} {
		for _, port := range []string{"80", "443"} {
			common = append(common, "--resolve", host+":"+port+":"+network.Addr(host).String())
		}
	}
	return func(args ...string) (string, error) {
		if err := writeCurlBundle(bundle, network.CAFile(), slices.Concat(common, args)); err != nil {
			return "", err
		}
		return output(l.commandIn(network, l.programs.runsc, "--root", filepath.Join(bundle, "state"),
			"--ignore-cgroups", "--netgofer=proxy", "run", "--bundle", bundle, "curl"))
	}, err
}

func writeCurlBundle(bundle, caFile string, argv []string) error {
	type object = map[string]any
	mounts := []object{{"type": "bind", "source": caFile, "destination": "/ca.pem", "options": []string{"ro"}}}
	for _, dir := range []string{"/usr", "/lib", "/lib64"} {
		if real, err := filepath.EvalSymlinks(dir); err == nil {
			mounts = append(mounts, object{"type": "bind", "source": real, "destination": dir, "options": []string{"ro"}})
		}
	}
	spec, err := json.Marshal(object{
		"ociVersion": "1.0.0", "root": object{"path": "root"}, "mounts": mounts,
		"process": object{"args": argv, "cwd": "/", "user": object{"uid": 0, "gid": 0}},
		"linux":   object{"namespaces": []object{{"type": "network", "path": "/proc/self/ns/net"}}},
	})
	return errors.Join(err, os.MkdirAll(filepath.Join(bundle, "root"), 0o755), os.WriteFile(filepath.Join(bundle, "config.json"), spec, 0o644))
}
