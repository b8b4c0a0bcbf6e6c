#!/bin/sh
# Builds the packages, and SHA256SUMS for them. `make dist` calls this; docs/install.md has its variables.
set -eu
cd "$(dirname "$0")/.."
umask 022
export LC_ALL=C

: "${PLATFORMS:=linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64}"
: "${FORMATS:=tar deb rpm}" "${OUT:=release}" "${LEVEL:=6}" "${PROGRAMS:=}"
: "${SOURCE_DATE_EPOCH:=$(git log -1 --format=%ct 2>/dev/null || date +%s)}"
export SOURCE_DATE_EPOCH

fail() { echo "$*" >&2 && exit 1; }

case $VERSION in *[!0-9A-Za-z.+-]* | '') fail "VERSION may hold only letters, digits and . + -, and is: $VERSION" ;; esac
case $LEVEL in [1-9]) ;; *) fail "LEVEL is $LEVEL. Give 1 to 9." ;; esac
for format in $FORMATS; do
	case $format in tar | deb | rpm) ;; *) fail "There is no format $format. Give tar, deb or rpm." ;; esac
done
for platform in $PLATFORMS; do
	case $platform in
	linux/amd64 | linux/arm64)
		case $FORMATS in *deb*) scripts/need.sh dpkg-deb:dpkg ;; esac
		case $FORMATS in *rpm*) scripts/need.sh rpmbuild:rpm ;; esac
		;;
	darwin/amd64 | darwin/arm64) ;;
	windows/amd64 | windows/arm64) scripts/need.sh zip ;;
	*) fail "There is no platform $platform. Give linux, darwin or windows, with /amd64 or /arm64." ;;
	esac
	[ -z "$PROGRAMS" ] || [ "$platform" = "$PLATFORMS" ] || fail "With PROGRAMS, name in PLATFORMS the one that they are for."
done

# dpkg and rpm sort 1.2.0~rc1 before 1.2.0, and 1.2.0+3.gabc after it. An untagged commit goes by its time.
case $VERSION in
v[0-9]*.* | [0-9]*.*) package_version=$(echo "${VERSION#v}" | sed -E 's/-([0-9]+)-g/+\1.g/; s/-dirty$/+dirty/; s/-/~/; s/-/./g') ;;
*) package_version=0~$(date -u -d "@$SOURCE_DATE_EPOCH" +%Y%m%d%H%M%S).$(echo "$VERSION" | tr - .) ;;
esac

mkdir -p "$OUT"
OUT=$(cd "$OUT" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM HUP
made=$work/made
mkdir "$made"

build() {
	programs=${PROGRAMS:-$work/programs}
	[ -z "$PROGRAMS" ] || return 0
	rm -rf "$programs"
	client_only=
	[ "$os" = linux ] || client_only='STAMPED=cmd/paddock UNSTAMPED='
	# shellcheck disable=SC2086 # a list of words
	GOOS=$os GOARCH=$arch make -s build VERSION="$VERSION" BIN="$programs" STRIP='-s -w' $client_only
	[ -e internal/console/assets/index.html ] || fail "A release has to hold the console."
}

# stage PREFIX TARGET
stage() {
	rm -rf "$tree"
	if [ "$os" = linux ]; then
		scripts/install.sh "$programs" "$work/share" "$1" "$2"
	else
		mkdir -p "$2/bin"
		cp "$programs"/paddock* "$2/bin"
		cp -R "$work/share" "$2"
		chmod -R u=rwX,go=rX "$2"
	fi
}

# With no entries for folders, unpacking over /usr/local leaves those that are there as they are.
archive() {
	stage /usr/local "$tree/$name"
	find "$tree" -exec touch -d "@$SOURCE_DATE_EPOCH" {} +
	(cd "$tree" && find "$name" -type f | sort) >"$work/files"
	if [ "$os" = windows ]; then
		(cd "$tree" && TZ=UTC zip -q -X "-$LEVEL" "$made/$name.zip" -@ <"$work/files")
	else
		tar -C "$tree" --owner=0 --group=0 --numeric-owner -I "gzip -n -$LEVEL" -cf "$made/$name.tar.gz" -T "$work/files"
	fi
}

stage_package() {
	stage /usr "$tree/usr"
	gzip -9n "$tree"/usr/share/man/man1/*
}

deb() {
	stage_package
	# Debian looks for these elsewhere.
	mv "$tree/usr/share/zsh/site-functions" "$tree/usr/share/zsh/vendor-completions"
	ln -s LICENSE "$tree/usr/share/doc/paddock/copyright"
	size=$(du -sk --apparent-size "$tree" | cut -f1)
	install -D -m 755 dist/after-install.sh "$tree/DEBIAN/postinst"
	install -m 755 dist/before-remove.sh "$tree/DEBIAN/prerm"
	sed "s/@VERSION@/$package_version/; s/@ARCH@/$arch/; s/@SIZE@/$size/" dist/control >"$tree/DEBIAN/control"
	(cd "$tree" && find usr -type f | sort | xargs md5sum >DEBIAN/md5sums)
	dpkg-deb --root-owner-group -Zzstd "-z$((2 * LEVEL - 1))" --build "$tree" "$made/$name.deb" >/dev/null
}

rpm() {
	stage_package
	rpmbuild --quiet -bb --target "$(echo "$arch" | sed 's/amd64/x86_64/; s/arm64/aarch64/')-linux" \
		-D "package_version $package_version" -D "tree $tree" -D "hooks $PWD/dist" \
		-D "_topdir $work/rpm" -D "_dbpath $work/rpm/db" -D "_rpmdir $made" -D "_rpmfilename $name.rpm" -D "_binary_payload w$((2 * LEVEL - 1)).zstdio" \
		-D "_buildhost paddock" -D "use_source_date_epoch_as_buildtime 1" -D "clamp_mtime_to_source_date_epoch 1" dist/paddock.spec
}

scripts/share.sh "$work/share"
for platform in $PLATFORMS; do
	os=${platform%/*} arch=${platform#*/} tree=$work/tree
	name=paddock-${VERSION#v}-$os-$arch
	echo "Packing $name" >&2
	build
	[ "$os" = linux ] && commands=./cmd/... formats=$FORMATS || commands=./cmd/paddock formats=tar
	GOOS=$os GOARCH=$arch scripts/notices.sh $commands >"$work/share/doc/paddock/NOTICES"
	for format in $formats; do
		case $format in tar) archive ;; deb) deb ;; rpm) rpm ;; esac
	done
done

cd "$made"
sha256sum paddock-* >"$work/sums"
mv paddock-* "$OUT"
mv "$work/sums" "$OUT/SHA256SUMS"
cat "$OUT/SHA256SUMS"
