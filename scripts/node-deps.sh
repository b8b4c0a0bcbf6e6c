#!/bin/sh
# Installs the tests' pinned npm packages, once for each lock file, and prints where.
# That is not in the repository, which the tests' ordinary users may be unable to enter.
set -eu
cd "$(dirname "$0")/../internal/e2e/testdata/node"

dir=${TMPDIR:-/tmp}/paddock-test-node-$(id -u)-$(sha256sum package-lock.json | cut -c1-12)
umask 022
mkdir -p "$dir"
[ -O "$dir" ] || { echo "$dir belongs to another user" >&2; exit 1; }
exec 9>"$dir/lock"
flock 9
if [ ! -e "$dir/done" ]; then
	cp package.json package-lock.json .npmrc "$dir"
	(cd "$dir" && npm ci --prefer-offline --loglevel=error >&2 && touch done)
fi
echo "$dir/node_modules"
