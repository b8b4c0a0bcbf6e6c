#!/bin/sh
# Prints the path of a Node of version 22.19 or later, which Vercel's SDK needs.
# If the system's is older, one is installed from conda-forge, once.
set -eu

if node -e 'const [a, b] = process.versions.node.split("."); process.exit(a * 1000 + +b >= 22019 ? 0 : 1)' 2>/dev/null; then
	command -v node
	exit
fi
dir=${TMPDIR:-/tmp}/paddock-test-node22-$(id -u)
umask 022
mkdir -p "$dir"
[ -O "$dir" ] || { echo "$dir belongs to another user" >&2; exit 1; }
exec 9>"$dir/lock"
flock 9
if [ ! -e "$dir/done" ]; then
	command -v micromamba >/dev/null || { echo "Install Node 22.19 or later, or micromamba, then try again." >&2; exit 1; }
	rm -rf "$dir/env"
	micromamba create --quiet --yes --prefix "$dir/env" --override-channels --channel conda-forge 'nodejs>=22.19,<23' >&2
	touch "$dir/done"
fi
echo "$dir/env/bin/node"
