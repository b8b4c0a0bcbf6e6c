# shellcheck shell=sh
# For scripts that install something for the tests, to source. It goes outside the
# repository, which the tests' ordinary users may be unable to enter.

# once NAME COMMAND...: sets dir, and runs COMMAND to fill it unless that has succeeded before.
once() {
	dir=${TMPDIR:-/tmp}/paddock-test-$1
	shift
	umask 022
	mkdir -p "$dir"
	[ -O "$dir" ] || { echo "$dir belongs to another user" >&2; exit 1; }
	exec 9>"$dir/lock"
	flock 9
	if [ ! -e "$dir/done" ]; then
		"$@" >&2
		touch "$dir/done"
	fi
}

# from_conda PACKAGE ADVICE: a COMMAND for once, which fills $dir/env.
from_conda() {
	command -v micromamba >/dev/null || { echo "$2"; exit 1; }
	echo "Installing: $1"
	rm -rf "$dir/env"
	micromamba create --quiet --yes --prefix "$dir/env" --override-channels --channel conda-forge "$1"
}
