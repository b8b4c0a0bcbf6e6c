#!/bin/sh
# Prints the path of PROGRAM, and first installs it from conda-forge's PACKAGE if need be.
set -eu
program=$1 package=$2
command -v "$program" && exit

. "$(dirname "$0")/once.sh"
once "conda-$(id -u)-$program" from_conda "$package" "$program is missing. Put it, or micromamba, on PATH."
echo "$dir/env/bin/$program"
