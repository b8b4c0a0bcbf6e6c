//go:build linux && kubernetes

package e2e

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/s3test"
)

// The replicas are kept to node2, since the SDK's connections must outlast what is done to node1.
const chartValues = `
image: test.invalid/paddock:1
imagePullPolicy: Never
url: http://api.example.com
secret: paddock
bucket: {url: "s3://%s", endpoint: "http://%s:9000", region: %s, encrypt: true}
settings: {member-lease: 15s, registry: none, archive-after: 1h, pool-memory: 0}
api: {nodeSelector: {kubernetes.io/hostname: node2}}
`

const drain = "kubectl drain node1 --ignore-daemonsets --delete-emptydir-data"

func TestKubernetes(t *testing.T) {
	e := New(t)
	e.UseBase()
	e.Must("image", "export", "base", "-o", "base.tar")
	l, postgres := e.Lab(), startPostgres(t)
	startBucket(t, e)
	newWire(l.Listen("db.example.com", 5432), postgres.Dial)
	toBucket := newWire(l.Listen("s3.example.com", 9000), func(ctx context.Context) (net.Conn, error) { return l.Dial(ctx, "tcp", "127.0.0.1:"+s3test.Port) })
	k := startKubernetes(t, e)

	t.Log("installing the chart")
	e.WriteFile("values.yaml", fmt.Sprintf(chartValues, s3test.Bucket, l.Addr("s3.example.com"), s3test.Region))
	k.command("kubectl", "create", "secret", "generic", "paddock", "--from-literal=cluster-secret="+clusterSecret,
		"--from-literal=bucket-encryption-key="+strings.ToUpper(clusterSecret),
		"--from-literal=bucket-access-key="+s3test.AccessKey, "--from-literal=bucket-secret-key="+s3test.SecretKey,
		fmt.Sprintf("--from-literal=database=postgres://paddock@%s/postgres?sslmode=disable", l.Addr("db.example.com"))).Run().WantStatus(0)
	chart, err := filepath.Abs("../../deploy/helm/paddock")
	e.must(err)
	rollOut := func(settings string) {
		k.must("helm upgrade --install paddock " + chart + " -f values.yaml " + settings)
		k.must("kubectl rollout status deployment/paddock-api --timeout 5m")
		k.must("kubectl rollout status daemonset/paddock-node --timeout 10m")
	}
	rollOut("")
	k.balance(l.Listen("api.example.com", 80), "paddock-api")
	cli := operator(func(args ...string) *Command {
		return k.command(append([]string{"kubectl", "exec", "-i", "deploy/paddock-api", "--", "paddock"}, args...)...)
	})
	for question, answer := range map[string]string{"get nodes": "yes", "list nodes": "no", "patch nodes": "no", "get secrets": "no", "get pods": "no"} {
		k.command(strings.Fields("kubectl auth can-i --as system:serviceaccount:default:paddock-node " + question)...).Run().WantStdout(answer + "\n")
	}
	base, err := os.Open(e.Path("base.tar"))
	e.must(err)
	defer base.Close()
	cli.seed(e, base)

	t.Log("the SDK's own tests")
	e.Shell(`mkdir shim; printf '#!/bin/sh\nexec kubectl exec deploy/paddock-api -- paddock "$@"' >shim/paddock; chmod +x shim/paddock`)
	for _, args := range [][]string{{"--test-reporter=dot", "envd/all.mjs", "e2b"}, {"control/sandboxes.mjs"}, {"control/volumes.mjs"}} {
		suite := (&Server{env: e}).Node(args...)
		suite.Env, suite.Timeout = append(suite.Env, "PATH="+e.Path("shim")+":"+e.variable("PATH")), 3*suite.Timeout
		if result := suite.Run(); result.Status != 0 {
			t.Error(result)
		}
	}

	t.Log("draining node1")
	sdk := startSteps(t, e)
	onNode1 := func(do func()) {
		k.must("kubectl cordon node2")
		cli("cluster", "wait", "node2").Run().WantStatus(0)
		do()
		k.must("kubectl uncordon node2")
		cli.awaitReady(t, "node2")
	}
	var box, resting string
	onNode1(func() { box = sdk.do("create", "box") })
	cli.awaitSandbox(t, box, api.Running, "node1")
	sdk.do("beginTraffic", "box")
	k.must("kubectl rollout status deployment/paddock-guard --timeout 5m")
	// While the bucket is away nothing can move, so a drain that did not wait would end.
	toBucket.set(true)
	k.command(strings.Fields(drain + " --timeout 20s")...).Run().WantStatus(1).WantInStderr("paddock-guard")
	toBucket.set(false)
	k.must(drain)
	if left := cli.sandbox(box); left.Node == "node1" && left.State != api.Archived {
		t.Errorf("the drain ended before the sandbox had left: %+v", left)
	}
	cli.awaitSandbox(t, box, api.Running, "node2")
	sdk.do("remembers", "box")
	sdk.do("endTraffic", "box")
	k.must("kubectl uncordon node1")
	cli.awaitReady(t, "node1")

	t.Log("upgrading")
	rollOut("--set settings.log-format=json")
	k.await("the old replicas to end", func() bool { return strings.Count(k.must("kubectl get pods -o name"), "paddock-api") == 2 })
	sdk.do("remembers", "box")

	// Each fault finds one sandbox running on node1, and one at rest.
	strike := func(fault func()) {
		onNode1(func() {
			if resting == "" {
				resting = sdk.do("create", "resting")
			}
			sdk.do("remembers", "box")
			cli("archive", resting).Run().WantStatus(0)
		})
		cli.awaitSandbox(t, box, api.Running, "node1")
		cli.awaitSandbox(t, resting, api.Archived, "node1")
		awaitOffer(t, postgres, resting)
		fault()
		cli.awaitSandbox(t, box, api.Lost, "node1")
		sdk.do("isLost", "box")
		sdk.do("remembers", "resting")
		cli.awaitSandbox(t, resting, api.Running, "node2")
	}
	t.Log("cutting node1 off")
	strike(func() { k.plug(1, false) })
	k.plug(1, true)
	cli.awaitSandbox(t, box, api.Running, "node1")
	sdk.do("remembers", "box")
	WaitFor(t, "node1 to forget the other", func() bool { return cli.node("node1").Load.Sandboxes == 1 })

	t.Log("killing node1")
	strike(func() { k.nodes[1].Signal(syscall.SIGKILL) })
	sdk.do("kill", "box")
	sdk.want("resting", "listed")
}
