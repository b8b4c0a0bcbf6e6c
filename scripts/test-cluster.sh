#!/bin/sh
# Installs what a Kubernetes cluster needs, and runs all tests of more than one machine, or those that $1 matches.
# `make test-cluster` calls this.
set -eu
cd "$(dirname "$0")/.."
[ "$(id -u)" = 0 ] || { echo "Kubelets need root. Run this on a machine where you are." >&2; exit 1; }

scripts/need.sh containerd runc ip:iproute2 /usr/lib/cni/ptp:containernetworking-plugins
for tool in kube-apiserver:kubernetes-server=1.34 kubelet:kubernetes-node=1.34 kubectl:kubernetes-client=1.34 helm:kubernetes-helm etcd:etcd; do
	program=$(scripts/conda-tool.sh "${tool%%:*}" "${tool#*:}")
	PATH=$PATH:$(dirname "$program")
done
PADDOCK_TEST_FULL=1 PADDOCK_TEST_BIN=$PWD/bin exec go test -trimpath -tags kubernetes -count=1 -timeout 60m -v \
	-run "${1:-^Test(Kubernetes|Cluster.*|ColdStorage|RemoteHosts)$}" ./internal/e2e
