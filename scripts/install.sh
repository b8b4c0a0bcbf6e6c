#!/bin/sh
# The one place that says where installed files go, for `make install` and every package.
#
#   install.sh PROGRAMS SHARE PREFIX TARGET   fills TARGET, which will be PREFIX when it runs
#   install.sh --undo TARGET
#
# Nothing may go in share/paddock: under ~/.local, that is the user's sandboxes.
set -eu
umask 022
dist=$(dirname "$0")/../dist
system_unit=lib/systemd/system/paddock.service
user_unit=share/systemd/user/paddock.service
profile=share/apparmor/extra-profiles/paddockd

if [ "$1" = --undo ]; then
	cd "$2" 2>/dev/null || exit 0
	rm -rf libexec/paddock share/doc/paddock
	rm -f bin/paddock $system_unit $user_unit $profile share/man/man1/paddock.1 share/man/man1/paddock-*.1 \
		share/bash-completion/completions/paddock share/zsh/site-functions/_paddock share/fish/vendor_completions.d/paddock.fish
	exit
fi

programs=$1 share=$2 prefix=$3 target=$4
if [ ! -e "$programs/paddock" ] || [ ! -s "$share/doc/paddock/NOTICES" ]; then
	echo "There is nothing to install yet. Run make first, with Go on PATH." >&2
	exit 1
fi

for source in "$dist"/../cmd/*; do
	name=${source##*/} folder=libexec/paddock
	[ "$name" != paddock ] || folder=bin
	install -D -m 755 "$programs/$name" "$target/$folder/$name"
done

# Folder by folder, since one of the target's may be a link.
(cd "$share" && find . -type f | sed 's|/[^/]*$||' | sort -u) | while read -r folder; do
	mkdir -p "$target/share/$folder"
	find "$share/$folder" -maxdepth 1 -type f -exec install -m 644 -t "$target/share/$folder" {} +
done

fill() { sed "s|@PREFIX@|$(printf %s "$prefix" | sed 's/[&|\\]/\\&/g')|; ${3:-}" "$dist/$1" | install -D -m 644 /dev/stdin "$target/$2"; }
fill paddock.service $system_unit
fill paddock.service $user_unit '/^User=/d; s/multi-user/default/'
fill paddockd.apparmor $profile
