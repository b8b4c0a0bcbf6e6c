#!/bin/sh
# One Kubernetes node for `make test-cluster`: containerd and a kubelet in namespaces of their own.
# Usage: cluster-node.sh DIR NUMBER CGROUP... DIR holds kubeconfig, pause.tar and paddock.tar.
# It prints "unplugged", and goes on at a line of input, once it has been given eth0.
set -eu
dir=$1 number=$2

if [ $$ != 1 ]; then
	shift 2
	for cgroup in "$@"; do echo $$ >"$cgroup/cgroup.procs"; done
	exec unshare --cgroup --pid --mount --net --uts --ipc --fork --kill-child --propagation private --mount-proc "$0" "$dir" "$number"
fi
cd "$dir"
hostname "node$number"

hierarchies=$(grep -E '^[^ ]+ /sys/fs/cgroup[^ ]* cgroup2? ' /proc/mounts | sort -u -k2,2)
mount -t sysfs -o ro sysfs /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
echo "$hierarchies" | while read -r _ path type options _; do
	case $options in *name=*) options=none,$options ;; esac
	mkdir -p "$path"
	mount -t "$type" -o "$options" cgroup "$path"
done

mount -t tmpfs -o mode=755 tmpfs /dev
for device in null:1:3 zero:1:5 full:1:7 random:1:8 urandom:1:9 tty:5:0; do
	# shellcheck disable=SC2046 # a major and a minor number
	mknod -m 666 "/dev/${device%%:*}" c $(echo "${device#*:}" | tr : ' ')
done
mkdir /dev/pts /dev/shm
mount -t devpts -o newinstance,ptmxmode=666 devpts /dev/pts
ln -s pts/ptmx /dev/ptmx
ln -s /proc/self/fd /dev/fd
: >/dev/kmsg
mkdir -p lib log cni sysctl
mount -t tmpfs tmpfs /run
mount --bind lib /var/lib
mount --bind log /var/log

# This setting belongs to the node's own network namespace. A kubelet would also change some
# that are the whole machine's, so it is shown files that say what it wants, and can write none.
echo 1 >/proc/sys/net/ipv4/ip_forward
mount --bind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	file=sysctl/$(basename "${setting%=*}")
	echo "${setting#*=}" >"$file"
	mount --bind "$file" "/proc/sys/${setting%=*}"
done
[ ! -w /proc/sys/vm/swappiness ] || { echo "/proc/sys can still be written" >&2; exit 1; }
mount --make-rshared /

echo unplugged
read -r _
ip link set lo up
ip address add "10.88.$number.2/24" dev eth0
ip link set eth0 up
ip route add default via "10.88.$number.1"

cat >cni/pods.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.244.$number.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.zfs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "test.invalid/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {bin_dir = "/usr/lib/cni", conf_dir = "$dir/cni"}
END
cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
protectKernelDefaults: true
oomScoreAdj: 0
makeIPTablesUtilChains: false
failSwapOn: false
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard: {memory.available: "0%", nodefs.available: "0%", imagefs.available: "0%"}
imageGCHighThresholdPercent: 100
volumePluginDir: /var/lib/kubelet/volume-plugins
END

containerd --config containerd.toml >log/containerd.log 2>&1 &
for image in pause paddock; do ctr --connect-timeout 2m --namespace k8s.io images import "$image.tar"; done
kubelet --config kubelet.yaml --kubeconfig kubeconfig --node-ip "10.88.$number.2" >log/kubelet.log 2>&1 &
wait
