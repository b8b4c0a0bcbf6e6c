#!/bin/sh
# Installs the tests' pinned npm packages, once for each lock file, and prints where.
set -eu
. "$(dirname "$0")/once.sh"
cd "$(dirname "$0")/../internal/e2e/testdata/node"

from_npm() {
	cp package.json package-lock.json .npmrc "$dir"
	(cd "$dir" && npm ci --prefer-offline --loglevel=error)
}
once "node-$(id -u)-$(sha256sum package-lock.json | cut -c1-12)" from_npm
echo "$dir/node_modules"
