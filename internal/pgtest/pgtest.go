//go:build linux

// Package pgtest runs a real PostgreSQL server for tests and benchmarks. It listens on a Unix socket alone.
package pgtest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib" // the database driver
)

const patience = 2 * time.Minute

// Server is one server, with a folder of its own.
type Server struct {
	dir, programs string
	options       []string
	owner         *syscall.Credential // nil unless root runs it, which PostgreSQL refuses
	process       *exec.Cmd
	databases     atomic.Int64
}

// Start makes a server, with these options of the program postgres.
func Start(options ...string) (_ *Server, err error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if len(found) == 0 {
		return nil, errors.New("PostgreSQL is missing: run `make test-deps`")
	}
	s := &Server{programs: filepath.Dir(found[len(found)-1]), options: options}
	if s.dir, err = os.MkdirTemp("", "paddock-postgres-"); err != nil {
		return nil, err
	}
	if os.Geteuid() == 0 {
		err = s.giveAway()
	}
	if err == nil {
		var said []byte
		if said, err = s.command("initdb", "--no-sync", "-A", "trust", "-U", "paddock", "-E", "UTF8", "--locale", "C", "-D", "data").CombinedOutput(); err != nil {
			err = fmt.Errorf("initdb: %w: %s", err, said)
		}
	}
	if err == nil {
		err = s.Resume()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Server) giveAway() error {
	account, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	uid, _ := strconv.Atoi(account.Uid)
	gid, _ := strconv.Atoi(account.Gid)
	s.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return os.Chown(s.dir, uid, gid)
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.programs, program), args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = s.dir, []string{}, &syscall.SysProcAttr{Credential: s.owner}
	return cmd
}

// Resume starts the server again after Stop.
func (s *Server) Resume() error {
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	process := s.command("postgres", append([]string{"-D", "data", "-k", s.dir, "-h", ""}, s.options...)...)
	process.Stderr = log
	if err := process.Start(); err != nil {
		return err
	}
	s.process = process
	for began := time.Now(); time.Since(began) < patience; time.Sleep(20 * time.Millisecond) {
		if err = s.Exec("postgres", "SELECT 1"); err == nil {
			return nil
		}
	}
	said, _ := os.ReadFile(log.Name())
	return fmt.Errorf("PostgreSQL did not start: %w\n%s", err, said)
}

// Stop ends the server, and keeps its data.
func (s *Server) Stop() {
	if s.process != nil {
		_ = s.process.Process.Signal(syscall.SIGINT)
		_ = s.process.Wait()
		s.process = nil
	}
}

// Close ends the server, and removes its data.
func (s *Server) Close() {
	s.Stop()
	os.RemoveAll(s.dir)
}

// URL is that of a database, for the user who started the server.
func (s *Server) URL(database string) string {
	return "postgres://paddock@/" + database + "?host=" + s.dir
}

// Dial connects to the server, for a caller that relays TCP to it.
func (s *Server) Dial(ctx context.Context) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(s.dir, ".s.PGSQL.5432"))
}

// NewDatabase makes an empty database, and returns its name.
func (s *Server) NewDatabase() (string, error) {
	name := fmt.Sprint("test", s.databases.Add(1))
	return name, s.Exec("postgres", "CREATE DATABASE "+name)
}

// Exec runs one statement.
func (s *Server) Exec(database, statement string) error {
	db, err := sql.Open("pgx", s.URL(database))
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.ExecContext(context.Background(), statement)
	return err
}
