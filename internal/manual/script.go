package manual

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Calls returns the arguments of each call of program in a shell script, wherever it is nested.
// Quotes are taken off, and nothing is expanded.
func Calls(script, program string) (calls [][]string, err error) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return nil, err
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		call, ok := node.(*syntax.CallExpr)
		if !ok {
			return true
		}
		var words []string
		for _, word := range call.Args {
			words = append(words, unquote(script, word.Parts))
		}
		if len(words) > 0 && words[0] == "sudo" {
			words = words[1:]
		}
		if len(words) > 0 && strings.TrimPrefix(words[0], "bin/") == program {
			calls = append(calls, words[1:])
		}
		return true
	})
	return calls, nil
}

// Statements splits a shell script into what a reader would type at one prompt each.
func Statements(script string) (statements []string, err error) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return nil, err
	}
	for _, statement := range file.Stmts {
		var typed strings.Builder
		if err := syntax.NewPrinter().Print(&typed, statement); err != nil {
			return nil, err
		}
		statements = append(statements, typed.String())
	}
	return statements, nil
}

func unquote(script string, parts []syntax.WordPart) (word string) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.SglQuoted:
			word += part.Value
		case *syntax.DblQuoted:
			word += unquote(script, part.Parts)
		default:
			word += script[part.Pos().Offset():part.End().Offset()]
		}
	}
	return word
}
