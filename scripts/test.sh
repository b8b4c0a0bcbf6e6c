#!/bin/sh
# Runs every test. `make test` calls this, after it has built bin/.
set -eu
cd "$(dirname "$0")/.."

# End-to-end tests drive what `make` built, except that the daemon has the race detector.
export PADDOCK_TEST_BIN="$PWD/.tools/race-bin"
rm -rf "$PADDOCK_TEST_BIN"
mkdir -p "$PADDOCK_TEST_BIN"
cp bin/* "$PADDOCK_TEST_BIN"
stamp="-X $(go list -m)/internal/version.Version=$(bin/paddock version | cut -d' ' -f2)"
CGO_ENABLED=1 go build -trimpath -race -ldflags "$stamp" -o "$PADDOCK_TEST_BIN/" ./cmd/paddockd

# A race build of gVisor's kernel takes many minutes and checks no code of ours.
tested=$(go list -test -f '{{.ImportPath}} {{join .Deps " "}} ' ./... | grep '^[^ ]*\.test ')
kernel=' gvisor.dev/gvisor/pkg/sentry/kernel '
plain=$(echo "$tested" | grep -F "$kernel" | sed 's/\.test .*//')
raced=$(echo "$tested" | grep -vF "$kernel" | sed 's/\.test .*//')

status=0
# shellcheck disable=SC2086 # lists of packages
{
	[ -z "$plain" ] || go test -trimpath -count=1 -timeout 20m $plain || status=1
	CGO_ENABLED=1 go test -trimpath -count=1 -timeout 20m -race $raced || status=1
}
exit $status
