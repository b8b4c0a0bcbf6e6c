#!/bin/sh
# Runs every test. `make test` calls this, after it has built bin/.
set -eu
cd "$(dirname "$0")/.."

# The detector makes gzip many times slower. Exempt no package that uses sync.Map or atomic.Pointer:
# the linker may take its copy of them for all, and the detector then reports races that are none.
race='-race -gcflags=github.com/klauspost/compress/flate=-race=false'

# End-to-end tests drive what `make` built, except that the daemon has the race detector.
export PADDOCK_TEST_BIN="$PWD/.tools/race-bin"
rm -rf "$PADDOCK_TEST_BIN"
mkdir -p "$PADDOCK_TEST_BIN"
cp bin/* "$PADDOCK_TEST_BIN"
stamp="-X $(go list -m)/internal/version.Version=$(bin/paddock version | cut -d' ' -f2)"
# shellcheck disable=SC2086 # a list of flags
CGO_ENABLED=1 go build -trimpath $race -ldflags "$stamp" -o "$PADDOCK_TEST_BIN/" ./cmd/paddockd

# A race build of gVisor's kernel takes many minutes and checks no code of ours.
tested=$(go list -test -f '{{.ImportPath}} {{join .Deps " "}} ' ./... | grep '^[^ ]*\.test ')
kernel=' gvisor.dev/gvisor/pkg/sentry/kernel '
plain=$(echo "$tested" | grep -F "$kernel" | sed 's/\.test .*//')
raced=$(echo "$tested" | grep -vF "$kernel" | sed 's/\.test .*//')

# The end-to-end tests mostly wait, so they run in a few processes side by side.
e2e=$(go list ./internal/e2e)
shards=4
# shellcheck disable=SC2086 # a list of flags
race_test() { CGO_ENABLED=1 go test -trimpath -count=1 -timeout 40m $race "$@"; }

status=0
# shellcheck disable=SC2046,SC2086 # lists of packages
{
	[ -z "$plain" ] || go test -trimpath -count=1 -timeout 20m $plain || status=1
	race_test $(echo "$raced" | grep -vxF "$e2e") || status=1
}
suite=$PWD/.tools/e2e.test
go test -trimpath -c -o "$suite" "$e2e"
cd internal/e2e
names=$("$suite" -test.list '^(Test|Fuzz)')
pids=
for shard in $(seq "$shards"); do
	"$suite" -test.v -test.timeout 60m -test.run "^($(echo "$names" | sed -n "$shard~${shards}p" | paste -sd'|'))\$" >"$suite.$shard.log" 2>&1 &
	pids="$pids $!"
done
for pid in $pids; do
	wait "$pid" || status=1
done
grep -hv '^=== \|^ \+--- PASS' "$suite".[1-"$shards"].log
exit $status
