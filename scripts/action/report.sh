#!/bin/bash
# Writes the job summary, and deletes the daemon's state with the secrets in it.
set -euo pipefail
[ -n "$WORK" ] || exit 0

result=$WORK/output/result.json
if [ -s "$result" ]; then
	jq -r -f "$GITHUB_ACTION_PATH/scripts/action/summary.jq" "$result" >>"$GITHUB_STEP_SUMMARY"
	jq -r '"result=" + .result' "$result" >>"$GITHUB_OUTPUT"
else
	echo "Paddock wrote no result. The job's log says why." >>"$GITHUB_STEP_SUMMARY"
fi

export PADDOCK_HOME=$WORK/state
[ -d "$PADDOCK_HOME" ] || exit 0
"$WORK/bin/paddock" ls -q | xargs --no-run-if-empty "$WORK/bin/paddock" rm --force
"$WORK/bin/paddock" daemon stop
chmod -R u+rwX "$PADDOCK_HOME"
rm -rf "$PADDOCK_HOME"
