//go:build linux

package e2e

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// cable carries connections from a port of the lab to a server there, and can be cut.
type cable struct {
	sent atomic.Int64 // towards the server

	mu      sync.Mutex
	down    bool
	conns   []net.Conn
	trigger func(data []byte) (cut bool)
}

func layCable(t *testing.T, e *Env, port int, dial func() (net.Conn, error)) *cable {
	c, listener := &cable{}, e.Lab().Listen("127.0.0.1", port)
	t.Cleanup(func() { c.setDown(true) })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			c.mu.Lock()
			if c.down {
				near.Close()
			} else if far, err := dial(); err != nil {
				near.Close()
			} else {
				c.conns = append(c.conns, near, far)
				go c.carry(far, near, &c.sent)
				go c.carry(near, far, new(atomic.Int64))
			}
			c.mu.Unlock()
		}
	}()
	return c
}

func (c *cable) carry(to, from net.Conn, count *atomic.Int64) {
	defer to.Close()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		c.mu.Lock()
		if c.trigger != nil && c.trigger(buffer[:n]) {
			c.trigger = nil
			c.cutLocked()
		}
		c.mu.Unlock()
		count.Add(int64(n))
		if _, failed := to.Write(buffer[:n]); err != nil || failed != nil {
			return
		}
	}
}

func (c *cable) cutLocked() {
	for _, conn := range c.conns {
		conn.Close()
	}
	c.conns = nil
}

// setDown cuts all connections, and says whether new ones are refused.
func (c *cable) setDown(down bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.down = down
	c.cutLocked()
}

// cutAt calls do, and cuts the cable, in place of carrying text either way. If text is empty, it waits for a MiB of data.
func (c *cable) cutAt(text string, do func()) (fired *atomic.Bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	fired, passed := &atomic.Bool{}, 0
	c.trigger = func(data []byte) bool {
		if passed += len(data); text == "" && passed > 1<<20 || text != "" && bytes.Contains(data, []byte(text)) {
			fired.Store(true) // first, for a test may be waiting on what do kills
			do()
		}
		return fired.Load()
	}
	return fired
}

func dialer(t *testing.T, e *Env, address string) func() (net.Conn, error) {
	return func() (net.Conn, error) { return e.Lab().Dial(t.Context(), "tcp", address) }
}

// startSSHD runs a real sshd as far's user on port 2200, and lets near's ssh in. It returns the name to log in with.
func startSSHD(t *testing.T, near, far *Env) (login string) {
	find := exec.CommandContext(t.Context(), "../../scripts/conda-tool.sh", "sshd", "openssh") // `make test-deps` has done the work
	find.Stderr = os.Stderr
	sshd, err := find.Output()
	near.must(err)
	login = giveAccounts(t, near, far)
	near.Shell(`ssh-keygen -q -t ed25519 -N '' -f ../id`)
	far.Shell(`ssh-keygen -q -t ed25519 -N '' -f ../id`)
	far.WriteFile("../authorized", near.ReadFile("../id.pub"))
	far.WriteFile("../sshd_config", fmt.Sprintf(`ListenAddress 127.0.0.1:2200
HostKey %[1]s/id
AuthorizedKeysFile %[1]s/authorized
PidFile none
StrictModes no
PermitUserRC no
MaxStartups 100
SetEnv %[2]s
`, far.Root, strings.Join(far.Environ, " ")))
	far.WriteFile(filepath.Join(far.Home, ".bashrc"), "printf 'a login script that talks'\n")
	far.HostCommand(strings.TrimSpace(string(sshd)), "-D", "-e", "-f", far.Path("../sshd_config")).Start().Expect("listening")

	// ssh finds its files by the account's home, which may be a real one.
	near.WriteFile("../known", "far "+far.ReadFile("../id.pub"))
	near.WriteFile("../ssh_config", fmt.Sprintf("HostKeyAlias far\nIdentityFile %[1]s/id\nIdentitiesOnly yes\nUserKnownHostsFile %[1]s/known\n", near.Root))
	near.WriteFile("../bin/ssh", fmt.Sprintf("#!/bin/sh\nexec /usr/bin/ssh -F %s/ssh_config \"$@\"\n", near.Root))
	near.must(os.Chmod(near.Path("../bin/ssh"), 0o755))
	near.Environ = append(near.Environ, "PATH="+near.Path("../bin")+":"+near.bin+":"+systemPath)
	return login
}

// giveAccounts makes both users known inside the lab alone, since OpenSSH runs for no one without an account.
func giveAccounts(t *testing.T, near, far *Env) (login string) {
	if os.Geteuid() != 0 {
		me, err := user.Current()
		near.must(err)
		return me.Username
	}
	near.WriteFile("../passwd", fmt.Sprintf("%snear:*:%d:%d::%s:/bin/sh\nfar:*:%d:%d::%s:/bin/bash\n",
		near.ReadFile("/etc/passwd"), near.UID, near.GID, near.Home, far.UID, far.GID, far.Home))
	mount := near.Lab().Wrap(0, 0, "/", "mount", "--bind", near.Path("../passwd"), "/etc/passwd")
	if said, err := exec.CommandContext(t.Context(), mount[0], mount[1:]...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	return "far"
}

// serveTLS starts far's server at https://localhost:7233. The cable, on port 7300, carries the same in the clear.
func serveTLS(t *testing.T, far *Env) (*Server, *cable) {
	pair := far.Lab().CA.Issue("localhost")
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	far.must(err)
	far.WriteFile("../chain.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})))
	far.WriteFile("../key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	server := far.Serve("--tls-cert", "../chain.pem", "--tls-key", "../key.pem")
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(far.Lab().CA.PEM)
	return server, layCable(t, far, 7300, func() (net.Conn, error) {
		conn, err := dialer(t, far, "127.0.0.1:7233")()
		return tls.Client(conn, &tls.Config{RootCAs: roots, ServerName: "localhost"}), err
	})
}
