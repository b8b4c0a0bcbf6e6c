//go:build linux

// Package s3test runs a real S3 server, SeaweedFS, for tests and benchmarks. It
// listens on fixed ports, so give it a network namespace of its own.
package s3test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// What a Server is set up with.
const (
	Bucket    = "paddock"
	AccessKey = "test-access-key"
	SecretKey = "test-secret-key"
	Region    = "us-east-1"
	Port      = "8333"

	patience   = 3 * time.Minute
	identities = `{"identities": [{"name": "test", "actions": ["Admin", "Read", "Write", "List"],
		"credentials": [{"accessKey": "` + AccessKey + `", "secretKey": "` + SecretKey + `"}]}]}`
)

// Options say where a Server runs.
type Options struct {
	// Dir is an empty folder for its data, and IP the address that it listens on.
	Dir, IP string
	// Wrap and Dial lead into another network namespace. Both may be nil.
	Wrap func(argv ...string) []string
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Server has one empty bucket at first.
type Server struct {
	Endpoint string
	// Client has all rights.
	Client *minio.Client

	cmd       *exec.Cmd
	exited    chan struct{}
	transport *http.Transport
	sockets   []string
}

func unusedSocket(part string, index int) (port int, path string) {
	for {
		port = 20000 + 3000*index + rand.IntN(3000)
		path = fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", part, port)
		if _, err := os.Lstat(path); err != nil {
			return port, path
		}
	}
}

// program finds the script from any folder of the repository.
func program(ctx context.Context) (string, error) {
	for dir := "."; len(dir) < len("../../../../.."); dir = filepath.Join(dir, "..") {
		script := dir + "/scripts/conda-tool.sh"
		if _, err := os.Stat(script); err == nil {
			install := exec.CommandContext(ctx, script, "weed", "seaweedfs")
			install.Stderr = os.Stderr
			path, err := install.Output()
			return strings.TrimSpace(string(path)), err
		}
	}
	return exec.LookPath("weed")
}

// Start returns once the bucket takes objects.
func Start(ctx context.Context, options Options) (*Server, error) {
	weed, err := program(ctx)
	if err != nil {
		return nil, err
	}
	config, logName := filepath.Join(options.Dir, "s3.json"), filepath.Join(options.Dir, "weed.log")
	log, err := os.Create(logName)
	if err := errors.Join(err, os.WriteFile(config, []byte(identities), 0o600)); err != nil {
		return nil, err
	}
	defer log.Close()
	argv := []string{
		weed, "-logtostderr", "server", "-dir=" + options.Dir, "-ip=" + options.IP, "-ip.bind=" + options.IP, "-master.telemetry=false",
		"-master.volumeSizeLimitMB=8192", "-volume.max=64", "-volume.minFreeSpace=0", "-s3", "-s3.port=" + Port, "-s3.config=" + config,
		"-filer.localSocket=" + filepath.Join(options.Dir, "filer.sock"), "-s3.localSocket=" + filepath.Join(options.Dir, "s3.sock"),
	}
	// It names sockets in /tmp after these ports, and servers in other network namespaces share those.
	var sockets []string
	for _, part := range []string{"master", "volume", "filer", "s3"} {
		port, socket := unusedSocket(part, len(sockets))
		argv, sockets = append(argv, fmt.Sprintf("-%s.port.grpc=%d", part, port)), append(sockets, socket)
	}
	if options.Wrap != nil {
		argv = options.Wrap(argv...)
	}
	address := net.JoinHostPort(options.IP, Port)
	s := &Server{Endpoint: "http://" + address, sockets: sockets, exited: make(chan struct{}), transport: &http.Transport{DialContext: options.Dial, MaxIdleConnsPerHost: 16}}
	s.Client, err = minio.New(address, &minio.Options{Creds: credentials.NewStaticV4(AccessKey, SecretKey, ""), Region: Region, Transport: s.transport, MaxRetries: 1})
	if err != nil {
		return nil, err
	}
	s.cmd = exec.Command(argv[0], argv[1:]...)
	s.cmd.Dir, s.cmd.Env, s.cmd.Stdout, s.cmd.Stderr = options.Dir, []string{"HOME=" + options.Dir}, log, log
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := s.cmd.Start(); err != nil {
		return nil, err
	}
	go func() { _ = s.cmd.Wait(); close(s.exited) }()
	if err := s.awaitBucket(ctx); err != nil {
		s.Stop()
		said, _ := os.ReadFile(logName)
		return nil, fmt.Errorf("starting the S3 server: %w\n%s", err, said[max(0, len(said)-2000):])
	}
	return s, nil
}

func (s *Server) awaitBucket(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		_ = s.Client.MakeBucket(ctx, Bucket, minio.MakeBucketOptions{}) // an earlier round may have
		_, err := s.Client.PutObject(ctx, Bucket, "ready", strings.NewReader("yes"), 3, minio.PutObjectOptions{})
		if err == nil {
			return s.Client.RemoveObject(ctx, Bucket, "ready", minio.RemoveObjectOptions{})
		}
		select {
		case <-s.exited:
			return errors.New("it exited")
		case <-ctx.Done():
			return err
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// Env holds the variables that give a daemon the bucket.
func (s *Server) Env() []string {
	return []string{
		"PADDOCK_BUCKET=s3://" + Bucket, "PADDOCK_BUCKET_ENDPOINT=" + s.Endpoint, "PADDOCK_BUCKET_REGION=" + Region,
		"PADDOCK_BUCKET_ACCESS_KEY=" + AccessKey, "PADDOCK_BUCKET_SECRET_KEY=" + SecretKey,
	}
}

// Keys lists the bucket's objects below a prefix.
func (s *Server) Keys(ctx context.Context, prefix string) (keys []string, err error) {
	for object := range s.Client.ListObjectsIter(ctx, Bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		keys, err = append(keys, object.Key), errors.Join(err, object.Err)
	}
	return keys, err
}

// Stop kills the server.
func (s *Server) Stop() {
	_ = s.cmd.Process.Kill()
	<-s.exited
	s.transport.CloseIdleConnections()
	for _, socket := range s.sockets {
		_ = os.Remove(socket) // it may not have got as far
	}
}
