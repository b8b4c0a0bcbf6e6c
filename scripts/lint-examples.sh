#!/bin/sh
# Type-checks and lints examples/, in a copy that has the tests' npm packages beside it.
set -eu
cd "$(dirname "$0")/.."
scripts/need.sh node:nodejs npm
modules=$(scripts/node-deps.sh)
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp examples/*.mjs examples/tsconfig.json "$copy"
cd "$copy"
"$modules/.bin/oxlint" --deny-warnings --deny suspicious --allow no-shadow .
ln -s "$modules" node_modules
"$modules/.bin/tsc"
