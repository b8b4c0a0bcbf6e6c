#!/bin/sh
# Prints the path of PROGRAM, and first installs it from conda-forge's PACKAGE if need be.
# That is not in the repository, which the tests' ordinary users may be unable to enter.
set -eu
program=$1 package=$2
command -v "$program" && exit

dir=${TMPDIR:-/tmp}/paddock-test-conda-$(id -u)-$program
umask 022
mkdir -p "$dir"
[ -O "$dir" ] || { echo "$dir belongs to another user" >&2; exit 1; }
exec 9>"$dir/lock"
flock 9
if [ ! -e "$dir/done" ]; then
	command -v micromamba >/dev/null || { echo "$program is missing. Put it, or micromamba, on PATH." >&2; exit 1; }
	echo "Installing: $package" >&2
	rm -rf "$dir/env"
	micromamba create -q -y -p "$dir/env" --override-channels -c conda-forge "$package" >&2
	touch "$dir/done"
fi
echo "$dir/env/bin/$program"
