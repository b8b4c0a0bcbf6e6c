#!/bin/bash
# Runs the tests of internal/limit on cgroup v2 in an emulated machine: as root
# and as an ordinary user, first without systemd and then under it.
#
# It needs x86-64 Debian 12 with current package lists. The packages are
# unpacked into a folder of their own; nothing is installed.
set -euo pipefail
cd "$(dirname "$0")/.."
work=${1:-$PWD/.tools/cgroup2}
tree=$work/packages
initrd=$work/initrd

fetch() {
	mkdir -p "$work/debs"
	(
		cd "$work/debs"
		{
			apt-get install -s --no-install-recommends qemu-system-x86 | awk '/^Inst/ {print $2}'
			apt-cache depends linux-image-cloud-amd64 | awk '/Depends/ {print $2}'
			apt-get install -s --no-install-recommends systemd dbus | awk '/^Inst/ {print $2}'
			echo qemu-system-x86 qemu-system-data seabios busybox-static systemd libsystemd-shared \
				dbus-daemon dbus-session-bus-common dbus-user-session
		} | xargs apt-get download -qq
		for deb in *.deb; do dpkg-deb -x "$deb" "$tree.new"; done
	)
	mv "$tree.new" "$tree"
}

# Copies programs into the initrd, with their libraries.
carry() {
	for program; do
		install -D "$tree$program" "$initrd$program"
		ldd "$tree$program" | awk '/=> \// {print $3}' | xargs cp -L -t "$initrd/lib"
	done
}

pack() {
	rm -rf "$initrd"
	mkdir -p "$initrd"/{bin,dev,etc,lib,lib64,proc,run,sys,tmp,usr/lib/systemd/user,usr/share/dbus-1}
	cp "$tree/bin/busybox" "$initrd/bin/"
	cp -L /lib64/ld-linux-x86-64.so.2 "$initrd/lib64/"
	carry /lib/systemd/systemd /usr/bin/dbus-daemon /bin/systemctl
	cp "$tree"/usr/lib/systemd/user/dbus.{service,socket} "$initrd/usr/lib/systemd/user/"
	cp "$tree/usr/share/dbus-1/session.conf" "$initrd/usr/share/dbus-1/"
	install -m 755 internal/limit/testdata/vm-init.sh "$initrd/init"
	CGO_ENABLED=0 go test -c -o "$initrd/limit.test" ./internal/limit
	(cd "$initrd" && find . | bin/busybox cpio -o -H newc -R 0:0) >"$work/initrd.cpio"
}

boot() {
	QEMU_MODULE_DIR=$tree/usr/lib/x86_64-linux-gnu/qemu timeout 600 "$tree/usr/bin/qemu-system-x86_64" \
		-L "$tree/usr/share/qemu" -L "$tree/usr/share/seabios" -accel tcg -smp 2 -m 1536 \
		-nodefaults -display none -serial stdio -no-reboot -initrd "$work/initrd.cpio" -kernel "$tree"/boot/vmlinuz-* \
		-append "console=ttyS0 loglevel=1 panic=-1" </dev/null
}

[ -d "$tree" ] || fetch
export LD_LIBRARY_PATH=$tree/usr/lib/x86_64-linux-gnu:$tree/lib/x86_64-linux-gnu:$tree/usr/lib/x86_64-linux-gnu/systemd
pack
boot | tee "$work/log"
grep -q '^every case passed' "$work/log"
