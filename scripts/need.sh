#!/bin/sh
# Installs the Debian packages for those of the named programs that are missing.
# Each argument is PROGRAM, or PROGRAM:PACKAGE, or /FILE:PACKAGE.
set -eu

# Sandboxes see the system's programs, so one in a user's own folder does not count.
system=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

missing=
for need in "$@"; do
	what=${need%%:*}
	case $what in
	/*) [ -e "$what" ] ;;
	*) (PATH=$system && command -v "$what" >/dev/null) ;;
	esac || missing="$missing ${need##*:}"
done
[ -n "$missing" ] || exit 0

as_root=
[ "$(id -u)" = 0 ] || as_root=sudo
if ! command -v apt-get >/dev/null || ! command -v "${as_root:-env}" >/dev/null; then
	echo "These packages are missing:$missing. Install them as root, then try again." >&2
	exit 1
fi

echo "Installing:$missing" >&2
$as_root apt-get update -qq
# shellcheck disable=SC2086 # a list of words
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
