#!/bin/sh
# Prints the path of a Node of version 22.19 or later, which Vercel's SDK needs.
# If the system's is older, one is installed from conda-forge, once.
set -eu

if node -e 'const [a, b] = process.versions.node.split("."); process.exit(a * 1000 + +b >= 22019 ? 0 : 1)' 2>/dev/null; then
	command -v node
	exit
fi
. "$(dirname "$0")/once.sh"
once "node22-$(id -u)" from_conda 'nodejs>=22.19,<23' "Install Node 22.19 or later, or micromamba, then try again."
echo "$dir/env/bin/node"
