apt-get update
apt-get install --yes --no-install-recommends -o Dpkg::Use-Pty=0 "$@"
