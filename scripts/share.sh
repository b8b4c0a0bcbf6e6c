#!/bin/sh
# Makes FOLDER afresh, with what goes under PREFIX/share on any system: man pages, completions and the manual.
set -eu
cd "$(dirname "$0")/.."
share=$1

rm -rf "$share"
mkdir -p "$share/doc/paddock"
go run -trimpath ./dist/manuals "$share"
cp -R LICENSE README.md CONTRIBUTING.md SECURITY.md docs "$share/doc/paddock"
