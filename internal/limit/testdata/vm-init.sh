#!/bin/busybox sh
# PID 1 of the machine that scripts/test-cgroup2.sh boots. It runs again, as a
# service, once it has handed over to systemd.
cg=/sys/fs/cgroup
export PATH=/bin

# check NAME USER CGROUP PARENT [COMPANY] runs the tests from a cgroup, which a
# second process shares if COMPANY is given. New cgroups must appear in PARENT.
check() {
	echo "== $1"
	run='exec /limit.test -test.run "Cgroup|Stored|Namespace"'
	[ -z "$5" ] || run="sleep 600 & (${run}); status=\$?; kill \$!; exit \$status"
	PADDOCK_TEST_CGROUP=$4 sh -c 'echo $$ >"$1/cgroup.procs" && exec su "$0" -c "$2"' "$2" "$3" "$run" || touch /failed
}

hand_down() { echo +cpu +memory +pids >"$1/cgroup.subtree_control"; }

without_systemd() {
	check "root, in the root cgroup" root $cg cgroup
	mkdir -p $cg/alone $cg/delegated/shell
	chown -R user $cg/alone $cg/delegated
	check "a user, alone in a delegated cgroup" user $cg/alone alone
	hand_down $cg/delegated
	check "a user, beside a shell in a delegated subtree" user $cg/delegated/shell delegated company
}

under_systemd() {
	until [ -S /run/user/1000/bus ]; do sleep 1; done
	mkdir $cg/session
	check "root, in a session under systemd" root $cg/session 'paddock-*.scope' company
	# A user's manager can take in only what is already in its subtree, unless
	# the system bus is there to ask PID 1.
	terminal=$cg/system.slice/system-user.slice/user@1000.service/terminal
	mkdir "$terminal"
	check "a user, with a systemd user manager" user "$terminal" 'paddock-*.scope' company
	[ -e /failed ] || echo "every case passed"
	poweroff -f
}

unit() { printf '[Unit]\nDefaultDependencies=no\n%b\n' "$2" >"/etc/systemd/$1"; }

[ $$ = 1 ] || under_systemd

/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
mount -t tmpfs -o mode=755 run /run
mount -t cgroup2 -o nsdelegate cgroup2 $cg
chmod 1777 /tmp
printf 'root:x:0:0::/:/bin/sh\nuser:x:1000:1000::/tmp:/bin/sh\n' >/etc/passwd
printf 'root:x:0:\nuser:x:1000:\n' >/etc/group
echo 0123456789abcdef0123456789abcdef >/etc/machine-id
echo ID=test >/etc/os-release
without_systemd

mkdir -p /etc/systemd/system /etc/systemd/user /run/user/1000
chown user /run/user/1000
unit system/default.target 'Wants=user@1000.service tests.service'
unit system/tests.service '[Service]\nExecStart=/init\nStandardOutput=tty\nStandardError=tty'
unit system/user@.service '[Service]\nUser=%i\nDelegate=cpu memory pids\nEnvironment=XDG_RUNTIME_DIR=/run/user/%i\nExecStart=/lib/systemd/systemd --user'
unit user/default.target 'Wants=dbus.socket'
unit user/basic.target ''
exec /lib/systemd/systemd --system --log-target=kmsg
