#!/bin/bash
# Runs the agent on the checkout, and exits with its status.
set -euo pipefail
export PADDOCK_HOME=$WORK/state
paddock=$WORK/bin/paddock
flags=(--untrusted --config "$WORK/policy.toml" --output "$WORK/output" --timeout "$TIMEOUT")

while read -r name hosts; do
	[ -n "$name" ] || continue
	"$paddock" secret set "$name" --from-env "$name" --host "$(tr -s ' \t' , <<<"$hosts")" </dev/null
	flags+=(--secret "$name")
done <<<"${GRANTS//$'\r'/}"

xargs --no-run-if-empty printf '%s\0' <<<"$COMMAND" >"$WORK/argv"
mapfile -d '' argv <"$WORK/argv"
printf '%s' "$PROMPT" >"$WORK/prompt"

# The runner obeys no line until it sees this word again, and the guest cannot learn it.
# All goes down one pipe, so nothing can arrive outside the pair.
resume=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
exec 2>&1
echo "::stop-commands::$resume"
"$paddock" run "${flags[@]}" -- "${argv[@]}" <"$WORK/prompt" &
pid=$!
trap 'kill -TERM "$pid"' INT TERM
status=0
wait "$pid" || status=$?
while kill -0 "$pid" 2>/dev/null; do # a signal ended the wait, and the files are still being written
	wait "$pid" || status=$?
done
printf '\n::%s::\n' "$resume"
exit "$status"
