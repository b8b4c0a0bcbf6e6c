package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	apiPackage    = "github.com/paddock-sandbox/paddock/api"
	serverPackage = "github.com/paddock-sandbox/paddock/internal/server"
	jsonPackage   = "github.com/paddock-sandbox/paddock/internal/httpjson"
)

// code is package server with its types, and package api's comments.
type code struct {
	files     []*ast.File
	info      *types.Info
	functions map[types.Object]*ast.FuncDecl
	errorType types.Type
	comments  map[string]string // by TYPE or TYPE.FIELD
}

type listed struct {
	ImportPath, Dir, Export string
	GoFiles                 []string
}

func load() (*code, error) {
	packages, err := list()
	if err != nil {
		return nil, err
	}
	fset := token.NewFileSet()
	c := &code{functions: map[types.Object]*ast.FuncDecl{}, comments: map[string]string{}, info: &types.Info{
		Types: map[ast.Expr]types.TypeAndValue{}, Defs: map[*ast.Ident]types.Object{},
		Uses: map[*ast.Ident]types.Object{}, Instances: map[*ast.Ident]types.Instance{},
	}}
	if c.files, err = parse(fset, packages[serverPackage]); err != nil {
		return nil, err
	}
	imports := importer.ForCompiler(fset, "gc", func(path string) (io.ReadCloser, error) { return os.Open(packages[path].Export) })
	if _, err := (&types.Config{Importer: imports}).Check(serverPackage, fset, c.files, c.info); err != nil {
		return nil, err
	}
	for _, file := range c.files {
		for _, declaration := range file.Decls {
			if function, ok := declaration.(*ast.FuncDecl); ok {
				c.functions[c.info.Defs[function.Name]] = function
			}
		}
	}
	public, err := imports.Import(apiPackage)
	if err != nil {
		return nil, err
	}
	c.errorType = public.Scope().Lookup("Error").Type()
	files, err := parse(fset, packages[apiPackage])
	for _, file := range files {
		c.readComments(file)
	}
	return c, err
}

func list() (map[string]listed, error) {
	cmd := exec.CommandContext(context.Background(), "go", "list", "-trimpath", "-export", "-deps", "-json=ImportPath,Dir,Export,GoFiles", serverPackage)
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux"), os.Stderr // as `make` builds, so all is cached
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w", err)
	}
	packages := map[string]listed{}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p listed
		if err := decoder.Decode(&p); err != nil {
			return nil, err
		}
		packages[p.ImportPath] = p
	}
	return packages, nil
}

func parse(fset *token.FileSet, p listed) (files []*ast.File, _ error) {
	for _, name := range p.GoFiles {
		file, err := parser.ParseFile(fset, filepath.Join(p.Dir, name), nil, parser.ParseComments)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

func (c *code) readComments(file *ast.File) {
	keep := func(key string, first, second *ast.CommentGroup) {
		c.comments[key] = strings.Join(strings.Fields(cmp.Or(first, second).Text()), " ")
	}
	for _, declaration := range file.Decls {
		group, ok := declaration.(*ast.GenDecl)
		if !ok || group.Tok != token.TYPE {
			continue
		}
		for _, spec := range group.Specs {
			spec := spec.(*ast.TypeSpec)
			keep(spec.Name.Name, spec.Doc, group.Doc)
			for node := range ast.Preorder(spec.Type) {
				if field, ok := node.(*ast.Field); ok && len(field.Names) > 0 {
					keep(spec.Name.Name+"."+field.Names[0].Name, field.Doc, field.Comment)
				}
			}
		}
	}
}
