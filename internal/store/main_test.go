//go:build linux

package store

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/pgtest"
)

// openAt opens the database that stands for a path. Every test runs once with each kind.
var openAt = Open

func TestMain(m *testing.M) {
	if status := m.Run(); status != 0 {
		os.Exit(status)
	}
	fmt.Println("Again, with PostgreSQL:")
	server, err := pgtest.Start("-F")
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	defer server.Close()
	databases := make(chan map[string]string, 1) // by path
	databases <- map[string]string{}
	openAt = func(ctx context.Context, path string) (_ *Store, err error) {
		names := <-databases
		if names[path] == "" {
			names[path], err = server.NewDatabase()
		}
		url := server.URL(names[path])
		if databases <- names; err != nil {
			return nil, err
		}
		return OpenPostgres(ctx, url)
	}
	m.Run()
}
