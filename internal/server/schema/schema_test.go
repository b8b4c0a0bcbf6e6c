package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api/openapi"
)

func TestTheSchemaIsCurrent(t *testing.T) {
	document, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(document, openapi.Document) {
		t.Fatal("api/openapi/openapi.json is out of date: run `make schema`, and commit the file")
	}
}

// Each case is one way in which a handler says what it takes or gives.
func TestTheSchemaSaysWhatRoutesDo(t *testing.T) {
	var document struct{ Paths map[string]map[string]object }
	if err := json.Unmarshal(openapi.Document, &document); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ method, path, part, has, lacks string }{
		{"post", "/v1/sandboxes", "requestBody", "schemas/CreateRequest", "octet"},
		{"post", "/v1/sandboxes", "responses", "201:map[content:map[application/json:map[schema:map[$ref:#/components/schemas/Sandbox]", "204"},
		{"post", "/v1/sandboxes/{ref}/fork", "requestBody", "schemas/ForkRequest", "octet"},
		{"post", "/v1/sandboxes/{ref}/fork", "responses", "201:", "200"},
		{"delete", "/v1/sandboxes/{ref}", "parameters", "in:query name:force", "Upgrade"},
		{"get", "/v1/sandboxes/{ref}/changes", "responses", "schemas/Changes", "204"},
		{"delete", "/v1/sandboxes/{ref}/reviews/{review}", "responses", "204", "200"},
		{"get", "/v1/sandboxes/{ref}/network/log", "responses", linesType + ":map[schema:map[$ref:#/components/schemas/NetEvent]", jsonType},
		{"post", "/v1/snapshots", "requestBody", binaryType, jsonType},
		{"put", "/v1/sandboxes/{ref}/archive", "requestBody", binaryType, jsonType},
		{"post", "/v1/sandboxes/{ref}/ports/{port}/connect", "responses", "101", "200"},
	} {
		if got := fmt.Sprint(document.Paths[c.path][c.method][c.part]); !strings.Contains(got, c.has) || strings.Contains(got, c.lacks) {
			t.Errorf("%s %s has the %s %s; want %q and no %q", c.method, c.path, c.part, got, c.has, c.lacks)
		}
	}
}
