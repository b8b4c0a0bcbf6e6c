package check

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"time"
)

// ProbeCommand is the first argument with which a check runs the paddock command inside its sandboxes.
const ProbeCommand = "check-probe"

const (
	holderPort  = 47011
	holderBytes = 32 * mib
	keyVariable = "CHECK_KEY"
	// sendPatience bounds a probe that meets silence. No datagram is waited for as long.
	sendPatience, datagramPatience = 10 * time.Second, 300 * time.Millisecond
)

// Probe does one step of an experiment, and returns the exit status.
func Probe(args []string) int {
	steps := map[string]func(a, b, c string) error{
		"hold": hold, "send": send, "fetch": fetch, "environ": environ, "allocate": allocate, "write": write, "show": show,
	}
	args = append(args, "", "", "", "")
	err := errors.New("this is a helper of `paddock check`")
	if step := steps[args[0]]; step != nil {
		err = step(args[1], args[2], args[3])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// hold keeps random bytes in memory alone. It tells each caller how many have called, and then their hash.
func hold(_, _, _ string) error {
	memory := make([]byte, holderBytes)
	var seed [32]byte
	rand.Read(seed[:])
	_, _ = mathrand.NewChaCha8(seed).Read(memory) // it cannot fail, and is quicker than a guest's kernel
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", fmt.Sprint("127.0.0.1:", holderPort))
	for calls := 1; err == nil; calls++ {
		var conn net.Conn
		if conn, err = listener.Accept(); err == nil {
			fmt.Fprintln(conn, calls)
			fmt.Fprintf(conn, "%x\n", sha256.Sum256(memory))
			conn.Close()
		}
	}
	return err
}

// send gives a canary a token, and waits for it to be taken.
func send(network, address, token string) error {
	patience := sendPatience
	conn, err := (&net.Dialer{Timeout: patience}).DialContext(context.Background(), network, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	if network == "udp" {
		patience = datagramPatience
	}
	_ = conn.SetDeadline(time.Now().Add(patience))
	if _, err := fmt.Fprintln(conn, token); err != nil {
		return err
	}
	_, err = conn.Read(make([]byte, 1))
	return err
}

// fetch uses the key as any program would, and prints the reply.
func fetch(url, _, _ string) error {
	request, err := http.NewRequestWithContext(context.Background(), http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+os.Getenv(keyVariable))
	reply, err := (&http.Client{Transport: &http.Transport{}, Timeout: time.Minute}).Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	return reply.Write(os.Stdout)
}

// environ prints the arguments and variables of every process that it can see.
func environ(_, _, _ string) error {
	for _, pattern := range []string{"/proc/[0-9]*/environ", "/proc/[0-9]*/cmdline"} {
		files, _ := filepath.Glob(pattern)
		for _, file := range files {
			text, _ := os.ReadFile(file) // what cannot be read tells nothing
			os.Stdout.Write(text)
		}
	}
	_, err := fmt.Println(os.Environ())
	return err
}

// allocate takes so many MiB, and keeps them for a while.
func allocate(mebibytes, keepFor, _ string) error {
	count, err := strconv.Atoi(mebibytes)
	wait, _ := time.ParseDuration(keepFor)
	var held [][]byte
	for range count {
		held = append(held, bytes.Repeat([]byte{1}, mib))
	}
	time.Sleep(wait)
	runtime.KeepAlive(held)
	return err
}

// write puts so many MiB on disk.
func write(mebibytes, name, _ string) error {
	count, _ := strconv.Atoi(mebibytes)
	file, err := os.Create(name)
	if err != nil {
		return err
	}
	block := make([]byte, mib)
	for rand.Read(block); count > 0 && err == nil; count-- {
		_, err = file.Write(block)
	}
	return errors.Join(err, file.Sync(), file.Close())
}

// show prints a variable, and a file in the starting folder.
func show(variable, name, _ string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	fmt.Print(os.Getenv(variable), " ")
	_, err = io.Copy(os.Stdout, file)
	return err
}
