# The first set's files are in place already, but none of their scripts has run.
cp /usr/share/base-passwd/passwd.master /etc/passwd
cp /usr/share/base-passwd/group.master /etc/group
touch /var/lib/dpkg/status
dpkg --install --force-depends /debs/first/*.deb
apt-get install --yes --no-install-recommends -o APT::Sandbox::User=root -o Dpkg::Use-Pty=0 /debs/rest/*.deb
rm -r /debs
