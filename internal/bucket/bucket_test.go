package bucket

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/paddock-sandbox/paddock/api"
)

// oneObject is a server with room for one object. So many of the first writes meet another.
func oneObject(t *testing.T, heedsConditions bool, races int) *Bucket {
	var mu sync.Mutex
	var stored []byte
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case r.Method == http.MethodGet:
			w.Header().Set("Last-Modified", "Mon, 02 Jan 2006 15:04:05 GMT")
			_, _ = w.Write(stored)
		case races > 0:
			races--
			http.Error(w, "<Error><Code>ConditionalRequestConflict</Code></Error>", http.StatusConflict)
		case heedsConditions && stored != nil && r.Header.Get("If-None-Match") == "*":
			w.WriteHeader(http.StatusPreconditionFailed)
		default:
			stored, _ = io.ReadAll(r.Body)
		}
	}))
	t.Cleanup(server.Close)
	client, err := minio.New(server.Listener.Addr().String(), &minio.Options{Region: "any", Transport: server.Client().Transport})
	if err != nil {
		t.Fatal(err)
	}
	return &Bucket{client: minio.Core{Client: client}, name: "test"}
}

func TestAServerThatIgnoresConditionsGivesNoClaim(t *testing.T) {
	strict, lax := oneObject(t, true, 0), oneObject(t, false, 0)
	if err := strict.PutNew(t.Context(), "claim", []byte("first")); err != nil {
		t.Errorf("the first claim: %v", err)
	}
	if err := strict.PutNew(t.Context(), "claim", []byte("second")); !api.IsKind(err, api.Conflict) {
		t.Errorf("the second claim: %v", err)
	}
	for range 2 {
		if err := lax.PutNew(t.Context(), "claim", []byte("any")); !api.IsKind(err, api.Unsupported) {
			t.Errorf("a claim that anyone could take: %v", err)
		}
	}
}

func TestAClaimThatMetAnotherWriteIsTriedAgain(t *testing.T) {
	if err := oneObject(t, true, 1).PutNew(t.Context(), "claim", []byte("mine")); err != nil {
		t.Errorf("after one race: %v", err)
	}
	if err := oneObject(t, true, attempts).PutNew(t.Context(), "claim", []byte("mine")); !api.IsKind(err, api.Unavailable) {
		t.Errorf("with nothing but races: %v", err)
	}
}
