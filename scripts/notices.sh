#!/bin/sh
# Prints the licences of all that others wrote in the named Go programs, as built for $GOOS and $GOARCH.
set -eu
cd "$(dirname "$0")/.."
export LC_ALL=C
IFS='
'

terms_in() {
	for file in "$1"/LICEN[CS]E* "$1"/[Ll]icen[cs]e* "$1"/COPYING* "$1"/NOTICE* "$1"/PATENTS*; do
		case $file in *.go) ;; *) [ ! -f "$file" ] || echo "$file" ;; esac
	done
}

# show TITLE ROOT FOLDER...: a package may have terms of its own, beside its module's.
show() {
	title=$1 root=$2
	shift 2
	files=$(for dir in "$@"; do
		while [ "$dir" != "${root%/*}" ]; do
			terms_in "$dir"
			dir=${dir%/*}
		done
	done | sort -u)
	[ -n "$files" ] || { echo "$title has no licence file in $root, so it cannot be passed on." >&2; exit 1; }
	printf '\n==== %s ====\n' "$title"
	for file in $files; do
		printf '\n-- %s --\n\n' "${file#"$root"/}"
		cat "$file"
	done
}

echo "Paddock is under the Apache License 2.0: see LICENSE. Its programs also hold the following, unchanged."
echo "The source of each is the Go module or npm package of that name and version."

goroot=$(go env GOROOT)
show "Go $(go env GOVERSION)" "$goroot" "$goroot"

tab=$(printf '\t')
packages=$(go list -buildvcs=false -deps -f "{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}$tab{{.Dir}}$tab{{\$.Dir}}{{end}}{{end}}" "$@")
for module in $(echo "$packages" | cut -f1,2 | sort -u); do
	folders=$(echo "$packages" | grep -F "$module$tab" | cut -f3)
	# shellcheck disable=SC2086 # one folder a line
	show "${module%"$tab"*}" "${module#*"$tab"}" $folders
done

# The daemon and the command line both embed the console, if that was built.
console=internal/console/assets/licenses.txt
[ ! -e $console ] || cat $console
