// Package openapi holds the native API's description, which `make schema` derives from the code.
package openapi

import _ "embed" // for Document

// Document is in OpenAPI 3.1, as JSON.
//
//go:embed openapi.json
var Document []byte
