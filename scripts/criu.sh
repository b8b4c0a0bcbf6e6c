#!/bin/sh
# Prints the path of a recent CRIU, and first unpacks it from Debian's unstable release if need be.
# It gets its own libraries and its own state of apt, so nothing on the machine is upgraded.
# The folder must be one that every user can enter, and not below /tmp, which sandboxes cover.
set -eu
dir=${1:-/var/tmp/paddock-criu-$(id -u)}
umask 022
mkdir -p "$dir"
[ -O "$dir" ] || { echo "$dir belongs to another user" >&2; exit 1; }
exec 9>"$dir/lock"
flock 9

if [ ! -x "$dir/criu" ]; then
	# shellcheck disable=SC2016 # apt fills it in
	mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 '/debian/$') ||
		{ echo "apt knows no mirror of Debian here. Install CRIU 4.2 or later yourself." >&2; exit 1; }
	echo "Unpacking: criu" >&2
	rm -rf "$dir/apt" "$dir/root"
	mkdir -p "$dir/apt/lists/partial" "$dir/apt/archives/partial" "$dir/apt/none" "$dir/root"
	: >"$dir/apt/status"
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror sid main" >"$dir/apt/sources.list"
	own_apt() {
		apt-get -qq -o Dir::State="$dir/apt" -o Dir::State::status="$dir/apt/status" -o Dir::Cache="$dir/apt" \
			-o Dir::Etc::SourceList="$dir/apt/sources.list" -o Dir::Etc::SourceParts="$dir/apt/none" -o Acquire::Languages=none "$@" >&2
	}
	own_apt update
	own_apt install -y --download-only --no-install-recommends criu
	for package in "$dir"/apt/archives/*.deb; do
		dpkg-deb -x "$package" "$dir/root"
	done
	libraries=$(echo "$dir"/root/usr/lib/*-linux-gnu)
	printf '#!/bin/sh\nexec "%s" --library-path "%s" "%s" "$@"\n' \
		"$(echo "$libraries"/ld-linux*)" "$libraries" "$dir/root/usr/sbin/criu" >"$dir/criu.new"
	chmod +x "$dir/criu.new"
	mv "$dir/criu.new" "$dir/criu"
	rm -rf "$dir/apt"
fi
echo "$dir/criu"
