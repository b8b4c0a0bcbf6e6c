// Command schema writes the native API's OpenAPI document. It reads package server's
// route table and handlers, and the types that they decode and encode. `make schema` runs it.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
)

type object = map[string]any

var (
	wildcard = regexp.MustCompile(`\{(\w+)\}`)
	word     = regexp.MustCompile(`[a-z0-9]+`)
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: schema FILE")
	}
	document, err := generate()
	if err == nil {
		err = os.WriteFile(os.Args[1], document, 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func generate() ([]byte, error) {
	code, err := load()
	if err != nil {
		return nil, err
	}
	s := &schemas{code: code, named: map[string]object{}, sent: map[string]bool{}}
	paths := map[string]object{}
	var errs []error
	for _, r := range code.routes() {
		if len(r.replies) == 0 {
			errs = append(errs, fmt.Errorf("cannot tell what %s %s replies: have it call httpjson.Write or WriteHeader, or set a Content-Type", r.method, r.path))
		}
		if paths[r.path] == nil {
			paths[r.path] = object{}
		}
		paths[r.path][strings.ToLower(r.method)] = operation(r, s)
	}
	failure := object{"description": "A failure. Its kind decides the status.", "content": content(jsonType, s.of(code.errorType, false))}
	document, err := json.MarshalIndent(object{
		"openapi": "3.1.0",
		"info": object{
			"title": "Paddock's native API", "version": "1",
			"description": "Served on the daemon's Unix socket, to its owner alone. A sandbox's {ref} is its id or its name. Unknown fields in a request are refused.",
		},
		"servers":    []object{{"url": "http://paddock", "description": "Through daemon.sock; the host is ignored."}},
		"paths":      paths,
		"components": object{"schemas": s.finish(), "responses": object{"Failure": failure}},
	}, "", "  ")
	return append(document, '\n'), errors.Join(append(errs, err)...)
}

func operation(r *route, s *schemas) object {
	responses := object{"default": object{"$ref": "#/components/responses/Failure"}}
	for status, b := range r.replies {
		response := object{"description": http.StatusText(status)}
		if b.mediaType != "" {
			response["content"] = content(b.mediaType, s.of(b.value, false))
		}
		responses[strconv.Itoa(status)] = response
	}
	op := object{"operationId": operationID(r), "tags": []string{r.group}, "responses": responses}
	if r.request.mediaType != "" && r.method != http.MethodGet {
		op["requestBody"] = object{"content": content(r.request.mediaType, s.of(r.request.value, true))}
	}
	var parameters []object
	for _, match := range wildcard.FindAllStringSubmatch(r.path, -1) {
		parameters = append(parameters, object{"name": match[1], "in": "path", "required": true, "schema": object{"type": "string"}})
	}
	for _, name := range r.query {
		parameters = append(parameters, object{"name": name, "in": "query", "schema": object{"type": "string"}})
	}
	if r.upgrade != "" {
		parameters = append(parameters, object{"name": "Upgrade", "in": "header", "schema": object{"type": "string", "enum": []string{r.upgrade}}})
	}
	if parameters != nil {
		op["parameters"] = parameters
	}
	return op
}

func content(mediaType string, schema object) object {
	return object{mediaType: object{"schema": schema}}
}

// operationID comes from the route alone, so that renaming a handler breaks no generated client.
func operationID(r *route) string {
	words := word.FindAllString(wildcard.ReplaceAllString(strings.TrimPrefix(r.path, "/v1"), "by-$1"), -1)
	for i, w := range words {
		words[i] = strings.ToUpper(w[:1]) + w[1:]
	}
	return strings.ToLower(r.method) + strings.Join(words, "")
}
