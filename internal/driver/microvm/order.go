//go:build linux

package microvm

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/paddock-sandbox/paddock/internal/guest/machine/bootwire"
)

const (
	entropyBytes  = 64
	maxReplyBytes = 64 << 10
	// clockTolerance is how long an order may take before its time is sent again.
	clockTolerance = 250 * time.Millisecond
)

// initError is what the guest's init said.
type initError string

func (e initError) Error() string { return fmt.Sprintf("%.500q", string(e)) }

// order has the guest's init set the clock and renew the kernel's randomness, and start the agent if start is set.
func (g *guest) order(ctx context.Context, start *bootwire.Start) error {
	conn, err := net.FileConn(g.init)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	replies := bufio.NewScanner(io.LimitReader(conn, maxReplyBytes))
	began := time.Now()
	if err = exchange(conn, replies, start); err == nil && time.Since(began) > clockTolerance {
		err = exchange(conn, replies, nil)
	}
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}

func exchange(conn net.Conn, replies *bufio.Scanner, start *bootwire.Start) error {
	order := bootwire.Order{Nonce: rand.Text(), UnixNano: time.Now().UnixNano(), Entropy: make([]byte, entropyBytes), Start: start}
	rand.Read(order.Entropy)
	line, err := json.Marshal(order)
	if err == nil {
		// The first newline ends what an earlier daemon may have left unfinished.
		_, err = fmt.Fprintf(conn, "\n%s\n", line)
	}
	for err == nil && replies.Scan() {
		var reply bootwire.Reply
		switch {
		case json.Unmarshal(replies.Bytes(), &reply) != nil || reply.Nonce != order.Nonce:
		case reply.Error != "":
			return initError(reply.Error)
		default:
			return nil
		}
	}
	return cmp.Or(err, replies.Err(), errors.New("the machine's init did not answer"))
}
