export DEBIAN_FRONTEND=noninteractive LC_ALL=C.UTF-8
# Most of what Python's packages hold is never imported. A recipe compiles what is.
stubs=$(mktemp -d)
ln -s /bin/true "$stubs/py3compile"
mkdir -p "$stubs/package/DEBIAN"
printf %s "$stand_in" > "$stubs/package/DEBIAN/control"
dpkg-deb --build "$stubs/package"
dpkg --install "$stubs/package.deb"
if [ -d /debs ]; then
	set -- "$@" /debs/*.deb
else
	apt-get update
fi
apt-get install --yes --no-install-recommends -o APT::Sandbox::User=root -o Dpkg::Use-Pty=0 -o "DPkg::Path=$stubs:/usr/sbin:/usr/bin" "$@"
rm -r "$stubs"
