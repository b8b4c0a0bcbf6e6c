#!/bin/sh
# Fuzzes each target whose name matches $2, for $1. `make test` runs only their seeds.
# An input that fails is left in the package's testdata/fuzz, where it becomes a seed.
set -eu
cd "$(dirname "$0")/.."
work=$PWD/.tools/fuzz
mkdir -p "$work"

packages=$(grep -rlE --include='*_test.go' --exclude-dir=node_modules "^func Fuzz\w*(${2:-})" api internal | xargs -rn1 dirname | sort -u)
[ -n "$packages" ] || { echo "no target matches ${2:-}" >&2; exit 2; }
status=0
for package in $packages; do
	# `go test -fuzz` would instrument every dependency, gVisor included.
	go test -trimpath -c -o "$work/suite" -gcflags="./$package=-d=libfuzzer" "./$package"
	for target in $(cd "$package" && "$work/suite" -test.list "^Fuzz\w*(${2:-})"); do
		if (cd "$package" && "$work/suite" -test.run '^$' -test.fuzz "^$target\$" -test.fuzztime "$1" \
			-test.fuzzminimizetime 20x -test.fuzzcachedir "$work/corpus/$package") >"$work/log" 2>&1; then
			echo "ok   $package $target: $(grep -o 'execs: [0-9]*' "$work/log" | tail -1)"
		else
			echo "FAIL $package $target"
			grep -v '^fuzz: elapsed' "$work/log"
			status=1
		fi
	done
done
exit $status
