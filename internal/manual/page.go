// Package manual reads the README and the pages under docs/, so that tests can hold them to the product.
package manual

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

// Page is what can be checked of one Markdown file.
type Page struct {
	Path    string   // from the top of the repository
	Anchors []string // of its headings, as GitHub makes them
	Links   []string
	Spans   []string // code within a line
	Scripts []string // blocks marked sh
}

// Read returns the pages at the top of a repository and in its docs folder.
func Read(repository string) ([]Page, error) {
	top, _ := filepath.Glob(filepath.Join(repository, "*.md")) // the patterns are sound
	docs, _ := filepath.Glob(filepath.Join(repository, "docs", "*.md"))
	if len(top) == 0 || len(docs) == 0 {
		return nil, fmt.Errorf("%s holds no manual", repository)
	}
	var pages []Page
	for _, file := range slices.Concat(top, docs) {
		source, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		path, err := filepath.Rel(repository, file)
		if err != nil {
			return nil, err
		}
		pages = append(pages, Parse(filepath.ToSlash(path), source))
	}
	return pages, nil
}

// Parse reads one page.
func Parse(path string, source []byte) Page {
	page := Page{Path: path}
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	walk(document, func(node ast.Node) {
		switch node := node.(type) {
		case *ast.Heading:
			page.addAnchor(plainText(node, source))
		case *ast.Link:
			page.Links = append(page.Links, string(node.Destination))
		case *ast.Image:
			page.Links = append(page.Links, string(node.Destination))
		case *ast.CodeSpan:
			page.Spans = append(page.Spans, strings.ReplaceAll(plainText(node, source), "\n", " "))
		case *ast.FencedCodeBlock:
			if string(node.Language(source)) == "sh" {
				page.Scripts = append(page.Scripts, string(node.Lines().Value(source)))
			}
		}
	})
	return page
}

var punctuation = regexp.MustCompile(`[^\pL\pN_ -]`)

func (p *Page) addAnchor(heading string) {
	base := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
	anchor := base
	for n := 1; slices.Contains(p.Anchors, anchor); n++ {
		anchor = fmt.Sprint(base, "-", n)
	}
	p.Anchors = append(p.Anchors, anchor)
}

func plainText(parent ast.Node, source []byte) string {
	var all strings.Builder
	walk(parent, func(node ast.Node) {
		if part, ok := node.(*ast.Text); ok {
			all.Write(part.Value(source))
		}
	})
	return all.String()
}

func walk(root ast.Node, visit func(ast.Node)) {
	_ = ast.Walk(root, func(node ast.Node, entering bool) (ast.WalkStatus, error) { // only the visitor could fail it
		if entering {
			visit(node)
		}
		return ast.WalkContinue, nil
	})
}
