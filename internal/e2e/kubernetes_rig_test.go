//go:build linux && kubernetes

package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/paddock-sandbox/paddock/internal/image/imagetest"
)

// apiServer is where pods look for Kubernetes. No kube-proxy runs, so the lab itself has that address.
const apiServer = "10.96.0.1"

// kubernetes is a real control plane in the lab, and real kubelets in namespaces that are wired to it.
type kubernetes struct {
	t     *testing.T
	e     *Env
	nodes map[int]*Process
}

func startKubernetes(t *testing.T, e *Env) *kubernetes {
	k := &kubernetes{t: t, e: e, nodes: map[int]*Process{}}
	e.Lab()
	k.guardMachine()
	e.Environ = append(e.Environ, "PATH="+e.variable("PATH")+":"+os.Getenv("PATH"), "KUBECONFIG="+e.Path("admin"))
	e.Shell(`ip address add ` + apiServer + `/32 dev lo; ip address add 10.88.0.1/32 dev lo
		echo 1 >/proc/sys/net/ipv4/ip_forward # of the lab's own namespace
		openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=kubernetes -addext subjectAltName=IP:` + apiServer + ` -keyout key.pem -out ca.pem`)
	e.WriteFile("tokens", "admin,admin,1,system:masters\nnode1,system:node:node1,2,system:nodes\nnode2,system:node:node2,3,system:nodes\n")
	e.WriteFile("admin", k.kubeconfig("admin"))
	k.serve("etcd --data-dir etcd --unsafe-no-fsync")
	k.serve(`kube-apiserver --etcd-servers http://127.0.0.1:2379 --secure-port 443 --advertise-address 10.88.0.1 --service-cluster-ip-range 10.96.0.0/24
		--tls-cert-file ca.pem --tls-private-key-file key.pem --token-auth-file tokens --authorization-mode Node,RBAC --allow-privileged
		--service-account-issuer https://` + apiServer + ` --service-account-key-file key.pem --service-account-signing-key-file key.pem
		--kubelet-preferred-address-types InternalIP`)
	k.await("the API server", func() bool { return k.command("kubectl", "get", "--raw", "/readyz").Run().Status == 0 })
	k.serve("kube-controller-manager --kubeconfig admin --leader-elect=false --secure-port 0 --root-ca-file ca.pem --service-account-private-key-file key.pem")
	k.serve("kube-scheduler --kubeconfig admin --leader-elect=false --secure-port 0")
	k.makeImages()
	for number := 1; number <= 2; number++ {
		k.startNode(number)
	}
	k.await("both nodes", func() bool {
		return k.command("kubectl", "wait", "--for=condition=Ready", "node/node1", "node/node2").Run().Status == 0
	})
	return k
}

// guardMachine fails the test if it has changed what a kubelet would like to.
func (k *kubernetes) guardMachine() {
	read := func() (values []string) {
		for _, name := range []string{"vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops", "kernel/keys/root_maxkeys", "net/ipv4/ip_forward"} {
			values = append(values, k.e.ReadFile("/proc/sys/"+name))
		}
		return values
	}
	before := read()
	k.t.Cleanup(func() {
		if after := read(); !slices.Equal(before, after) {
			k.t.Errorf("the machine's settings went from %q to %q", before, after)
		}
	})
}

func (k *kubernetes) kubeconfig(token string) string {
	return fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
		"clusters": [{"name": "c", "cluster": {"server": "https://%s", "certificate-authority": %q}}], "users": [{"name": "u", "user": {"token": %q}}]}`,
		apiServer, k.e.Path("ca.pem"), token)
}

func (k *kubernetes) command(argv ...string) *Command {
	command := k.e.HostCommand("/usr/bin/env", argv...)
	command.Timeout = 10 * patience
	return command
}

func (k *kubernetes) must(line string) string {
	k.t.Helper()
	return k.command(strings.Fields(line)...).Run().WantStatus(0).Stdout
}

func (k *kubernetes) await(what string, condition func() bool) {
	k.t.Helper()
	if !eventually(3*patience, condition) {
		k.t.Fatalf("gave up waiting for %s", what)
	}
}

func (k *kubernetes) serve(line string) {
	process := k.command(strings.Fields(line)...).Start()
	k.t.Cleanup(func() {
		if log := process.Stderr(); process.Ended() {
			k.t.Errorf("%s has ended:\n%s", strings.Fields(line)[0], log[max(0, len(log)-logTailBytes):])
		}
	})
}

func (k *kubernetes) makeImages() {
	pause, err := name.NewTag("test.invalid/pause:1")
	k.e.must(err)
	k.e.must(tarball.WriteToFile(k.e.Path("pause.tar"), pause, imagetest.Image(k.t, v1.Config{Cmd: []string{"/bin/sleep", "999999"}}, imagetest.Busybox(k.t))))
	if said, err := exec.Command("make", "-C", "../..", "-o", "build", "image", "IMAGE=test.invalid/paddock:1", "IMAGE_FILE="+k.e.Path("paddock.tar")).CombinedOutput(); err != nil {
		k.t.Fatalf("make image: %v\n%s", err, said)
	}
}

// startNode gives node N the address 10.88.N.2, and its pods 10.244.N.0/24.
func (k *kubernetes) startNode(number int) {
	e, node := k.e, fmt.Sprint("node", number)
	e.WriteFile(node+"/kubeconfig", k.kubeconfig(node))
	e.Shell("ln pause.tar paddock.tar " + node)
	script, err := filepath.Abs("../../scripts/cluster-node.sh")
	e.must(err)
	process := k.command(append([]string{script, e.Path(node), fmt.Sprint(number)}, k.cgroups(node)...)...).Start()
	k.t.Cleanup(func() {
		if k.t.Failed() {
			logs, _ := filepath.Glob(e.Path(node + "/log/pods/*/paddock/*.log"))
			for _, name := range append(logs, e.Path(node+"/log/kubelet.log"), e.Path(node+"/log/containerd.log")) {
				log, _ := os.ReadFile(name)
				k.t.Logf("%s ends:\n%s", name, log[max(0, len(log)-logTailBytes):])
			}
			k.t.Log(process.Stderr())
		}
	})
	process.Expect("unplugged")
	e.Shell(fmt.Sprintf("ip link add %[1]s type veth peer name eth0 netns %[2]d; ip address add 10.88.%[3]d.1/24 dev %[1]s", node, process.PID(), number))
	k.plug(number, true)
	process.Send("\n")
	k.nodes[number] = process
}

// plug connects a node, or lets all its packets vanish.
func (k *kubernetes) plug(number int, in bool) {
	script := "ip link set node%[1]d down; ip route replace blackhole 10.244.%[1]d.0/24"
	if in {
		script = "ip link set node%[1]d up; ip route replace 10.244.%[1]d.0/24 via 10.88.%[1]d.2"
	}
	k.e.Shell(fmt.Sprintf(script, number))
}

// cgroups makes one below the test's own in each hierarchy, to be the root of all that a node sees.
func (k *kubernetes) cgroups(node string) (made []string) {
	for line := range strings.Lines(k.e.ReadFile("/proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		hierarchy := strings.TrimPrefix(fields[1], "name=")
		if hierarchy == "" {
			hierarchy = "unified"
		}
		parent := filepath.Join("/sys/fs/cgroup", hierarchy, fields[2])
		if !k.e.Exists(parent) {
			k.t.Fatalf("there is no %s: the test needs a machine with cgroup v1", parent)
		}
		dir := filepath.Join(parent, filepath.Base(k.e.Root)+"-"+node)
		k.e.must(os.Mkdir(dir, 0o755))
		k.t.Cleanup(func() {
			if !eventually(patience, func() bool { return removeCgroup(dir) == nil }) {
				k.t.Errorf("left behind: %s", dir)
			}
		})
		if made = append(made, dir); hierarchy == "cpuset" {
			for _, file := range []string{"/cpuset.cpus", "/cpuset.mems"} {
				k.e.must(os.WriteFile(dir+file, []byte(k.e.ReadFile(parent+file)), 0))
			}
		}
	}
	return made
}

func removeCgroup(root string) (err error) {
	var dirs []string
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return nil
	})
	for _, dir := range slices.Backward(dirs) {
		err = errors.Join(err, os.Remove(dir))
	}
	return err
}

// balance does kube-proxy's work for one Service: it passes each connection to one of the endpoints that are ready.
func (k *kubernetes) balance(listener net.Listener, service string) *wire {
	roots, l := x509.NewCertPool(), k.e.Lab()
	roots.AppendCertsFromPEM([]byte(k.e.ReadFile("ca.pem")))
	transport := &http.Transport{DialContext: l.Dial, TLSClientConfig: &tls.Config{RootCAs: roots}}
	return newWire(listener, func(ctx context.Context) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet,
			"https://"+apiServer+":443/apis/discovery.k8s.io/v1/endpointslices?labelSelector=kubernetes.io/service-name="+service, nil)
		request.Header.Set("Authorization", "Bearer admin")
		reply, err := transport.RoundTrip(request)
		if err != nil {
			return nil, err
		}
		defer reply.Body.Close()
		var list struct {
			Items []struct {
				Ports     []struct{ Port int }
				Endpoints []struct {
					Addresses  []string
					Conditions struct{ Ready bool }
				}
			}
		}
		var ready []string
		err = json.NewDecoder(reply.Body).Decode(&list)
		for _, slice := range list.Items {
			for _, endpoint := range slice.Endpoints {
				if endpoint.Conditions.Ready {
					ready = append(ready, fmt.Sprint(endpoint.Addresses[0], ":", slice.Ports[0].Port))
				}
			}
		}
		if len(ready) == 0 {
			return nil, errors.Join(err, errors.New("no endpoint is ready"))
		}
		return l.Dial(ctx, "tcp", ready[rand.IntN(len(ready))])
	})
}
