package config

import (
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
)

var roles = []string{api.RoleNode, api.RoleReplica}

// The daemon's keys for a member of a cluster.
var (
	Role          = &Key{Name: "role", Usage: "join a cluster in a `ROLE`: node or replica", Choices: roles, parse: oneOf(roles)}
	Database      = &Key{Name: "database", Usage: "the `URL` of the cluster's PostgreSQL", parse: parseDatabase}
	ClusterSecret = &Key{Name: "cluster-secret", Usage: "the secret that the cluster's members share is in `FILE`", parse: parsePath}
	MemberName    = &Key{Name: "member-name", Usage: "this member's `NAME` (default: the host's)", parse: parseWord}
	Advertise     = &Key{Name: "advertise", Usage: "other members reach this one at `HOST`, or HOST:PORT", parse: parseAdvertised}
	MemberLease   = &Key{Name: "member-lease", Usage: "a member is lost after this `DURATION` of silence (default 30s)", parse: parseDuration, fallback: "30s"}

	clusterKeys = []*Key{Role, Database, ClusterSecret, MemberName, Advertise, MemberLease}
)

// parseDatabase does not repeat the text, which may hold a password.
func parseDatabase(text, _ string) (string, error) {
	if text = strings.TrimSpace(text); !strings.HasPrefix(text, "postgres://") && !strings.HasPrefix(text, "postgresql://") {
		return "", errors.New("it is not a URL such as postgres://USER:PASSWORD@HOST/DATABASE")
	}
	return text, nil
}

func parseAdvertised(text, _ string) (string, error) {
	if _, _, err := net.SplitHostPort(text); err == nil && !strings.Contains(text, "/") || net.ParseIP(text) != nil || domainPattern.MatchString(text) {
		return text, nil
	}
	return "", fmt.Errorf("%q is not HOST or HOST:PORT", text)
}
