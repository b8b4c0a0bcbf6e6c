// Command agent takes the place of paddock-guest in tests. It answers well until its sandbox has started.
package main

import (
	"encoding/json"
	"log"
	"net"
	"os"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/guest/standin"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

const (
	// budget is far more than a test has the time to read.
	budget   = 64 << 30
	lifetime = 10 * time.Minute
)

func main() {
	var config wire.Config
	if err := json.NewDecoder(os.Stdin).Decode(&config); err != nil {
		log.Fatal(err)
	}
	manner := standin.Call.Agree
	for _, pair := range config.Env {
		if name, found := strings.CutPrefix(string(pair), standin.Variable+"="); found {
			manner = standin.Manners[name]
		}
	}
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{Port: wire.Port})
	for err == nil {
		var conn net.Conn
		if conn, err = listener.Accept(); err == nil {
			go serve(conn, manner)
		}
	}
	log.Fatal(err)
}

func serve(conn net.Conn, manner func(standin.Call)) {
	defer conn.Close()
	call, err := standin.Accept(conn, budget)
	if err != nil {
		return
	}
	if call.Op == wire.OpHello {
		manner = standin.Call.Agree
	}
	manner(call)
	time.Sleep(lifetime)
}
