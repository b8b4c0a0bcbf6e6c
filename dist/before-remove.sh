#!/bin/sh
# The .deb and the .rpm run this. Users' sandboxes and settings are left as they are.
set -e
# These are dpkg's and rpm's words for a removal that is no part of an upgrade.
[ "$1" = remove ] || [ "$1" = 0 ] || exit 0
root=${DPKG_ROOT:-}
profile=$root/etc/apparmor.d/paddockd

if [ -z "$root" ] && [ -d /run/systemd/system ]; then
	systemctl disable --now paddock.service || true
fi
if cmp -s "$profile" "$root/usr/share/apparmor/extra-profiles/paddockd"; then
	if [ -z "$root" ] && aa-enabled --quiet 2>/dev/null; then
		apparmor_parser --remove "$profile" || true
	fi
	rm "$profile"
fi
