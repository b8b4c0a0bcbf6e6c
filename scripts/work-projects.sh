#!/bin/sh
# Fetches the projects that `make test-work` installs and tests, with their dependencies, once, and prints where.
# None of their code runs here: it is run only in sandboxes, in the sealed lab.
set -eu
cd "$(dirname "$0")/.."

site=$PWD/internal/e2e/testdata/work/site
dir=${TMPDIR:-/tmp}/paddock-test-work-$(id -u)-$(cat scripts/work-projects.sh "$site/package-lock.json" | sha256sum | cut -c1-12)
umask 022
mkdir -p "$dir"
[ -O "$dir" ] || { echo "$dir belongs to another user" >&2; exit 1; }
exec 9>"$dir/lock"
flock 9

fetch_go() {
	# These are the toolchain and the settings that a sandbox has.
	unset GOFLAGS CGO_ENABLED
	export PATH="/usr/local/go/bin:$PATH" GOTOOLCHAIN=local GOMODCACHE="$PWD/modules" GOCACHE="$PWD/cache" GOFLAGS=-modcacherw
	module=github.com/gofrs/flock@v0.12.1
	go mod download "$module"
	cp -R "modules/$module" project
	cd project
	go mod download
	# This compiles the standard library once for all sandboxes.
	go test -exec true .
}

fetch_node() {
	cp "$site/package.json" "$site/package-lock.json" "$site/.npmrc" .
	npm ci --cache cache --loglevel=error
	rm -r node_modules
}

fetch_debian() {
	apt-get download -qq python3-toolz zlib1g-dev
	for package in ./*.deb; do
		dpkg-deb --extract "$package" .
	done
}

for part in go node debian; do
	[ ! -e "$dir/$part/done" ] || continue
	rm -rf "${dir:?}/$part"
	mkdir "$dir/$part"
	(cd "$dir/$part"; "fetch_$part" >&2)
	chmod -R a+rX "$dir/$part"
	touch "$dir/$part/done"
done
echo "$dir"
