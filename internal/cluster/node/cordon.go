//go:build linux

package node

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"
)

const (
	kubernetesHost = "KUBERNETES_SERVICE_HOST"
	kubernetesPort = "KUBERNETES_SERVICE_PORT"
	accountFolder  = "/var/run/secrets/kubernetes.io/serviceaccount/"
	cordonAge      = 5 * time.Second
)

// cordon is Paddock's one use of the Kubernetes API. `kubectl drain` evicts no pod of
// a DaemonSet, so a node learns of it only from the mark on its Node.
type cordon struct {
	url    string
	client *http.Client
	readAt time.Time
}

// findCordon returns nil outside a pod, and in one that has no account.
func findCordon(nodeName string) (*cordon, error) {
	authority, err := os.ReadFile(accountFolder + "ca.crt")
	if os.Getenv(kubernetesHost) == "" || errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	return &cordon{
		// Version 0 is answered from the API server's cache.
		url:    "https://" + net.JoinHostPort(os.Getenv(kubernetesHost), os.Getenv(kubernetesPort)) + "/api/v1/nodes/" + url.PathEscape(nodeName) + "?resourceVersion=0",
		client: &http.Client{Timeout: cordonAge, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}},
	}, err
}

// read leaves cordoned as it is if Kubernetes does not answer.
func (c *cordon) read(ctx context.Context, cordoned *atomic.Bool) error {
	if time.Since(c.readAt) < cordonAge {
		return nil
	}
	token, err := os.ReadFile(accountFolder + "token") // the kubelet replaces it
	if err != nil {
		return err
	}
	asked := time.Now()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	reply, err := c.client.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", c.url, reply.Status)
	}
	var node struct{ Spec struct{ Unschedulable bool } }
	if err := json.NewDecoder(reply.Body).Decode(&node); err != nil {
		return err
	}
	if c.readAt = asked; cordoned.Swap(node.Spec.Unschedulable) != node.Spec.Unschedulable {
		slog.Info("Kubernetes has changed this node's cordon", "cordoned", node.Spec.Unschedulable)
	}
	return nil
}

// tellGuard writes, for the pod that holds up `kubectl drain`, the node's state and when Kubernetes was last asked.
func (n *Node) tellGuard(asked time.Time) error {
	file := filepath.Join(n.dataDir, "guard", "state")
	return errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, fmt.Appendf(nil, "%s %d\n", n.standing(), asked.UnixNano()), 0o644),
		os.Chmod(filepath.Dir(file), 0o755), os.Chmod(file, 0o644)) // that pod is another user's
}
