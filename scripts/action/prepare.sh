#!/bin/bash
# Gives this use of the action a Paddock of its own, and sees that a sandbox starts.
set -euo pipefail

work=$(mktemp -d "$RUNNER_TEMP/paddock.XXXXXX")
echo "work=$work" >>"$GITHUB_OUTPUT"
if [ -z "$PROGRAMS" ]; then
	make -C "$GITHUB_ACTION_PATH" build
	PROGRAMS=$GITHUB_ACTION_PATH/bin
elif [[ $(realpath -ms "$PROGRAMS")/ == "$PWD"/* || $(realpath -m "$PROGRAMS")/ == "$(pwd -P)"/* ]]; then
	echo "The input programs names a folder in the checkout, which a stranger can fill. Keep it under \$RUNNER_TEMP." >&2
	exit 1
fi
ln -s "$(realpath "$PROGRAMS")" "$work/bin"

export PADDOCK_HOME=$work/state
starts() { "$work/bin/paddock" run --untrusted --no-workspace -- true </dev/null; }
starts && exit

# Ubuntu 24.04 keeps user namespaces from programs that AppArmor does not know.
grep -qsx 1 /proc/sys/kernel/apparmor_restrict_unprivileged_userns
echo "Letting Paddock's daemon make user namespaces."
printf 'abi <abi/4.0>, profile paddockd "%s" flags=(unconfined) { userns, }\n' "$(realpath "$work/bin/paddockd")" |
	sudo -n apparmor_parser --replace
"$work/bin/paddock" daemon stop
starts
