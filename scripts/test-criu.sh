#!/bin/sh
# Tests the container tier's saved memory. `make test-criu` calls this, after it has built bin/.
set -eu
cd "$(dirname "$0")/.."
[ "$(id -u)" = 0 ] || { echo "CRIU needs root." >&2; exit 1; }

PADDOCK_TEST_CRIU=${PADDOCK_TEST_CRIU:-$(scripts/criu.sh)}
export PADDOCK_TEST_CRIU PADDOCK_TEST_BIN="$PWD/bin" PADDOCK_TEST_TIER=container

# CRIU's own tests, and those of pause and fork that do not look into gVisor's saves or use a share.
tests='Criu|TwentyPauses|AnAttachedTerminal|CallersShareAWake|IdlenessFreezes|ATimeoutPauses|ForksAreSeparate|SnapshotsAreStarted'
tests="$tests|AnUpgradeUnder|KillingTheDaemonDuringPause|NodeFetches|AnEchoOverPipes|AForkHasItsOwn|RestoredGuestsKeep"

go test -trimpath -count=1 ./internal/driver/container -run '^TestConformance$'
go test -trimpath -count=1 -timeout 40m ./internal/e2e -run "^Test($tests)"
