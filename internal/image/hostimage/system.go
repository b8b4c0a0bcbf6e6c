//go:build linux

package hostimage

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"
)

// systemPaths are the host's programs, and the settings that they need.
var systemPaths = strings.Fields(`
	/usr /bin /sbin /lib /lib32 /lib64 /libx32
	/etc/alternatives /etc/ld.so.cache /etc/ld.so.conf /etc/ld.so.conf.d /etc/ld-musl-*.path
	/etc/os-release /etc/lsb-release /etc/debian_version /etc/redhat-release /etc/alpine-release
	/etc/localtime /etc/timezone /etc/locale.alias /etc/terminfo /etc/inputrc /etc/shells
	/etc/services /etc/protocols /etc/rpc /etc/ethertypes /etc/netconfig /etc/mime.types /etc/magic /etc/magic.mime
	/etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/ca-bundle.pem /etc/ssl/openssl.cnf /etc/gnutls/config /etc/crypto-policies
	/etc/ca-certificates.conf /etc/ca-certificates/extracted /var/lib/ca-certificates
	/etc/pki/ca-trust/extracted /etc/pki/java/cacerts /etc/pki/tls/cert.pem /etc/pki/tls/openssl.cnf /etc/pki/tls/certs/ca-bundle*
	/etc/fonts /etc/groff /etc/manpath.config /etc/man_db.conf /etc/papersize /etc/sgml /etc/xml /etc/ImageMagick-*
	/etc/vim/vimrc /etc/vim/vimrc.tiny /etc/vimrc /etc/nanorc /etc/emacs /etc/gdb /etc/dpkg/origins
	/etc/chromium.d/README /etc/chromium.d/default-flags /etc/chromium.d/dev-shm
	/etc/java* /etc/maven/m2.conf /etc/maven/logging /etc/python* /etc/perl/Net /etc/php /etc/mono
	/etc/R/Makeconf /etc/R/Renviron /etc/R/ldpaths /etc/R/javaconf /etc/dotnet /etc/texmf
	/var/lib/texmf /var/lib/ghc /var/lib/gems
`)

// systemSecrets are places among systemPaths where credentials or data are kept.
var systemSecrets = strings.Fields(`
	/usr/local/var /usr/local/ssl/private /usr/tmp
	/usr/lib/node_modules/npm/npmrc /usr/local/lib/node_modules/npm/npmrc
	/usr/share/maven/conf/settings.xml /usr/local/*maven*/conf/settings.xml
	/etc/java*/management/jmxremote.password /etc/java*/net.properties
`)

// prefixSecrets are the credential files of an install prefix such as /usr/local.
var prefixSecrets = strings.Fields(`
	pip.conf .npmrc .netrc .condarc condarc condarc.d .mambarc conf/settings.xml
	etc/npmrc etc/yarnrc etc/pip.conf etc/gitconfig etc/gemrc etc/netrc etc/wgetrc etc/curlrc etc/uv
	etc/ssh etc/ssl/private etc/sudoers etc/sudoers.d etc/my.cnf etc/odbc.ini etc/rclone.conf etc/wireguard
`)

// certificateDirs are searched for private keys, which people do put there.
var certificateDirs = []string{"/etc/ssl/certs"}

// sourceDirs hold system headers, but also people's projects.
var sourceDirs = []string{"/usr/src", "/usr/local/src"}

func (p *plan) addSystem() {
	for _, pattern := range systemPaths {
		for _, path := range p.host.glob("/", pattern) {
			if r := p.host.resolve(path); path == "/usr" || p.mayShow(r.real) && !within(r.real, p.home) {
				p.bind(r, false)
			}
		}
	}
	p.hide("/", systemSecrets...)
	p.hide("/usr", prefixSecrets...)
	p.hide("/usr/local", prefixSecrets...)
	for _, dir := range certificateDirs {
		p.hidePrivateKeys(p.host.resolve(dir).real)
	}
	for _, dir := range sourceDirs {
		for _, entry := range p.host.list(dir) {
			if path := filepath.Join(dir, entry.Name()); entry.IsDir() && p.isProject(path) {
				p.hidden = append(p.hidden, path)
			}
		}
	}
}

func (p *plan) hidePrivateKeys(dir string) {
	for _, entry := range p.host.list(dir) {
		path := filepath.Join(dir, entry.Name())
		if !entry.Type().IsRegular() {
			continue
		}
		if slices.Contains([]string{".key", ".p12", ".pfx"}, filepath.Ext(path)) ||
			bytes.Contains(p.host.head(path, 1<<20), []byte("PRIVATE KEY-----")) {
			p.hidden = append(p.hidden, path)
		}
	}
}
