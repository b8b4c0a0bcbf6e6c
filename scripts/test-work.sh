#!/bin/sh
# Does real work in sandboxes, on every tier. `make test-work` calls this, after it has built bin/.
# The argument picks tests as `go test -run` does.
set -eu
cd "$(dirname "$0")/.."

scripts/need.sh make certutil:libnss3-tools /usr/include/zlib.h:zlib1g-dev /usr/lib/python3/dist-packages/pytest:python3-pytest \
	/usr/lib/python3/dist-packages/setuptools:python3-setuptools /usr/lib/python3/dist-packages/wheel:python3-wheel
scripts/work-projects.sh >/dev/null

export PADDOCK_TEST_BIN="$PWD/bin"
run() { go test -trimpath -tags work -count=1 -timeout 0 -v -run "$1" ./internal/e2e; }
if [ $# -gt 0 ]; then
	run "$1"
	exit
fi

status=0
run '^TestWork' || status=1
PADDOCK_TEST_FULL=1 run '^TestGuestRootTakesMoreThanOneProcessorIfAllowed$' || status=1
# `make test` runs these on gvisor. They need nothing that another tier lacks.
portable='ExecStreams|TimeoutEndsTheWholeTree|CyclesWithAVolumeLeaveNothing|GitOverSSH|PostgreSQL|StreamsPassAndAreCutLive|HostSettingsReachTheGateway'
portable="$portable|CommitsComeBackFromALinkedWorktree|CopyIsFaithfulAndLeavesNoLitter|CopyLeavesSecretsOut|ApplyGuardsTheHost|MemoryHogDiesAlone"
portable="$portable|KillingTheDaemonMidwayLeavesAllOrNothing"
for tier in process container microvm; do
	echo "On $tier:"
	PADDOCK_TEST_TIER=$tier run "^Test($portable)\$" || status=1
done
exit $status
