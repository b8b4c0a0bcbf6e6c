if ! grep -q '^user:' /etc/passwd; then
	groupadd --non-unique --gid 1000 user
	useradd --non-unique --uid 1000 --gid 1000 --no-create-home --home-dir /home/user --shell /bin/bash user
fi
mkdir -p /home/user
cp -rT /etc/skel /home/user
echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' > /etc/sudoers.d/paddock
chmod 440 /etc/sudoers.d/paddock
