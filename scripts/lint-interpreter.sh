#!/bin/sh
# Type-checks and lints the code interpreter's Python and JavaScript, which run in a sandbox.
set -eu
cd "$(dirname "$0")/.."
scripts/need.sh node:nodejs npm mypy flake8 /usr/lib/python3/dist-packages/tornado:python3-tornado /usr/lib/python3/dist-packages/zmq:python3-zmq
modules=$(scripts/node-deps.sh)
cd internal/image/recipe/recipes/code-interpreter-v1/opt/interpreter

/usr/bin/flake8 --max-line-length 140 .
# IPython, pandas and matplotlib are in the image alone.
/usr/bin/mypy --strict --ignore-missing-imports --cache-dir /dev/null ./*.py python/*.py
# Debian's Node has no toSorted.
"$modules/.bin/oxlint" --deny-warnings --deny suspicious --allow no-shadow --allow no-underscore-dangle --allow no-array-sort javascript
"$modules/.bin/tsc" --noEmit --strict --allowJs --checkJs --skipLibCheck --module nodenext --target es2022 --lib es2022 \
	--typeRoots "$modules/@types" --types node javascript/*.cjs
