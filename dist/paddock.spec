# scripts/dist.sh gives this a finished tree, which rpm's own steps must not strip or rewrite.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none

Name:        paddock
Version:     %{package_version}
Release:     1
Summary:     Sandbox for commands and AI agents
License:     Apache-2.0
AutoReqProv: no
Recommends:  git-core, ca-certificates
Suggests:    runc, openssh-clients

%description
Paddock runs a command on a copy of a project, with a kernel of its own and
none of the user's keys. Its changes come back only when they are applied.

%install
cp -a '%{tree}/.' '%{buildroot}'

%post -f %{hooks}/after-install.sh

%preun -f %{hooks}/before-remove.sh

%files
%license /usr/share/doc/paddock/LICENSE
%license /usr/share/doc/paddock/NOTICES
%dir /usr/share/doc/paddock
/usr/share/doc/paddock/*.md
/usr/share/doc/paddock/docs
/usr/bin/paddock
/usr/libexec/paddock
/usr/lib/systemd/system/paddock.service
/usr/share/systemd/user/paddock.service
/usr/share/apparmor/extra-profiles/paddockd
/usr/share/bash-completion/completions/paddock
/usr/share/fish/vendor_completions.d/paddock.fish
/usr/share/zsh/site-functions/_paddock
/usr/share/man/man1/*
