#!/bin/sh
# The .deb and the .rpm run this. dpkg sets DPKG_ROOT when it installs into a folder, where nothing runs.
set -e
root=${DPKG_ROOT:-}
shipped=$root/usr/share/apparmor/extra-profiles/paddockd
profile=$root/etc/apparmor.d/paddockd

# AppArmor 3 has no need of the profile, and its service would fail on it. One that is there already is the administrator's.
if [ -d "$root/etc/apparmor.d" ] && apparmor_parser --skip-kernel-load --skip-cache "$shipped" >/dev/null 2>&1; then
	[ -e "$profile" ] || install -m 644 "$shipped" "$profile"
	if ! grep -qF /usr/libexec/paddock/paddockd "$profile"; then
		echo "/etc/apparmor.d/paddockd is for another copy of Paddock. If no sandbox starts, run: paddock doctor" >&2
	elif [ -z "$root" ] && aa-enabled --quiet 2>/dev/null; then
		apparmor_parser --replace "$profile" || true
	fi
fi

# Sandboxes outlive the restart.
if [ -z "$root" ] && [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
	systemctl try-restart paddock.service || true
fi
