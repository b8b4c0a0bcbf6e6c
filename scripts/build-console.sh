#!/bin/sh
# Builds the console's page into internal/console/assets, which the daemon embeds.
# Without Node, or npm's packages, it says so and succeeds: the rest of Paddock needs neither.
# With the argument `lint`, it lints and type-checks the page instead, and does need them.
set -eu
cd "$(dirname "$0")/../internal/console/web"
assets=../assets
task=${1:-build}

lacking() {
	if [ "$task" = lint ]; then
		echo "The console cannot be checked: $1." >&2
		exit 1
	elif [ -e $assets/index.html ]; then
		echo "Keeping the console as it was last built: $1." >&2
	else
		echo "Building Paddock without its console (paddock ui): $1. Then run make again." >&2
	fi
	exit 0
}

# The list of files makes a removal count as a change.
sources=$(find src package-lock.json tsconfig.json ../../../scripts/build-console.sh -type f -exec cksum {} + | sort | cksum)
[ "$task" = build ] && [ "$(cat $assets/.sources 2>/dev/null)" = "$sources" ] && exit 0

command -v npm >/dev/null && node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)' 2>/dev/null ||
	lacking "it needs Node 20 or later, and npm"

# A build leaves the checkers out.
installed() { [ "$(cat node_modules/.installed 2>/dev/null)" = "$(cksum package-lock.json) $1" ]; }
if ! installed lint && ! installed "$task"; then
	[ "$task" = lint ] && scope=--include=dev || scope=--omit=dev
	npm ci $scope --prefer-offline --loglevel=error >&2 || lacking "npm has to be able to install its packages"
	echo "$(cksum package-lock.json) $task" >node_modules/.installed
fi

if [ "$task" = lint ]; then
	node_modules/.bin/tsc
	exec node_modules/.bin/biome ci --error-on-warnings
fi

rm -f $assets/*
node_modules/.bin/esbuild src/main.tsx --bundle --splitting --minify --format=esm --target=es2022 --log-level=warning --outdir=$assets
{
	for package in preact @xterm/xterm @xterm/addon-fit @novnc/novnc; do
		printf '\n==== %s %s ====\n\n' $package "$(node -p "require('./node_modules/$package/package.json').version")"
		cat node_modules/$package/LICENSE*
	done
	# noVNC's own file only points to these.
	cd node_modules/@novnc/novnc
	cat docs/LICENSE.MPL-2.0 vendor/pako/LICENSE
	sed '/\*\//q' core/crypto/des.js
	cd ../../..
} >$assets/licenses.txt
cp src/icon.svg src/index.html $assets
echo "$sources" >$assets/.sources
