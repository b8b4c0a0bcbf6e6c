package main

import (
	"go/ast"
	"go/constant"
	"go/types"
	"net/http"
	"slices"
	"strings"
)

const (
	jsonType   = "application/json"
	linesType  = "application/x-ndjson"
	binaryType = "application/octet-stream"
)

// body is what goes one way. For lines of JSON, value is the type of each.
type body struct {
	mediaType string
	value     types.Type
}

type route struct {
	method, path, group string
	query               []string
	upgrade             string
	request             body
	replies             map[int]body // by status
}

// routes reads every map[string]handler in the package.
func (c *code) routes() (all []*route) {
	for _, file := range c.files {
		for node := range ast.Preorder(file) {
			table, ok := node.(*ast.CompositeLit)
			if !ok || c.info.TypeOf(table).String() != "map[string]"+serverPackage+".handler" {
				continue
			}
			for _, entry := range table.Elts {
				all = append(all, c.route(entry.(*ast.KeyValueExpr)))
			}
		}
	}
	return all
}

func (c *code) route(entry *ast.KeyValueExpr) *route {
	r := &route{replies: map[int]body{}}
	r.method, r.path, _ = strings.Cut(c.text(entry.Key), " ")
	r.group = word.FindString(strings.TrimPrefix(r.path, "/v1"))
	t := &trace{code: c, route: r, seen: map[types.Object]bool{}, typeArguments: map[types.Type]types.Type{}, arguments: map[types.Object]constant.Value{}}
	t.follow(entry.Value)
	t.settle()
	return r
}

// text is the value of a constant string, and empty for any other expression.
func (c *code) text(e ast.Expr) string {
	if value := c.info.Types[e].Value; value != nil && value.Kind() == constant.String {
		return constant.StringVal(value)
	}
	return ""
}

// trace follows one handler through all functions of the package that it names.
type trace struct {
	*code
	route *route
	seen  map[types.Object]bool
	// These bind the parameters of the functions that make handlers.
	typeArguments map[types.Type]types.Type
	arguments     map[types.Object]constant.Value

	stream body
	// returned is what the handler hands to a wrapper that replies with an `any`.
	returned types.Type
}

func (t *trace) follow(root ast.Node) {
	for node := range ast.Preorder(root) {
		switch node := node.(type) {
		case *ast.CallExpr:
			t.call(node)
		case *ast.Ident:
			t.name(node)
		}
	}
}

func (t *trace) name(id *ast.Ident) {
	switch used := t.info.Uses[id].(type) {
	case *types.Const:
		if strings.HasSuffix(id.Name, "Protocol") && used.Pkg().Path() == apiPackage {
			t.route.upgrade = constant.StringVal(used.Val())
		}
	case *types.Var:
		if used.IsField() && id.Name == "Body" && used.Pkg().Path() == "net/http" && t.route.request.mediaType == "" {
			t.route.request = body{mediaType: binaryType}
		}
	case *types.Func:
		function := t.functions[used]
		if function == nil || t.seen[used] || id.Name == "readJSON" {
			return
		}
		t.seen[used] = true
		for parameter := range used.Signature().TypeParams().TypeParams() {
			t.typeArguments[parameter] = t.info.Instances[id].TypeArgs.At(parameter.Index())
		}
		t.noteReturns(used.Signature(), function.Body)
		t.follow(function.Body)
	}
}

func (t *trace) noteReturns(signature *types.Signature, block *ast.BlockStmt) {
	if results := signature.Results(); results.Len() != 2 || !types.IsInterface(results.At(0).Type()) {
		return
	}
	ast.Inspect(block, func(node ast.Node) bool {
		if statement, ok := node.(*ast.ReturnStmt); ok && len(statement.Results) > 0 && !t.info.Types[statement.Results[0]].IsNil() {
			t.returned = t.typeOf(statement.Results[0])
		}
		_, isInner := node.(*ast.FuncLit)
		return !isInner
	})
}

func (t *trace) call(call *ast.CallExpr) {
	id, _ := call.Fun.(*ast.Ident)
	if selector, ok := call.Fun.(*ast.SelectorExpr); ok {
		id = selector.Sel
	}
	callee, ok := t.info.Uses[id].(*types.Func)
	if !ok {
		return
	}
	switch r, args := t.route, call.Args; strings.TrimPrefix(callee.FullName(), serverPackage+".") {
	case "readJSON":
		r.request = body{jsonType, t.typeOf(args[2])}
	case "(*encoding/json.Decoder).Decode":
		if strings.Contains(types.ExprString(call.Fun), ".Body") {
			r.request = body{jsonType, t.typeOf(args[0])}
		}
	case jsonPackage + ".Write":
		r.replies[t.number(args[1])] = body{jsonType, t.typeOf(args[2])}
	case "(net/http.ResponseWriter).WriteHeader":
		r.replies[t.number(args[0])] = body{}
	case "(*net/http.ResponseController).Hijack":
		r.replies[http.StatusSwitchingProtocols] = body{}
	case "(*encoding/json.Encoder).Encode":
		t.stream.value = t.typeOf(args[0])
	case "(net/http.Header).Set":
		if t.text(args[0]) == "Content-Type" {
			t.stream.mediaType = t.text(args[1])
		}
	case "(net/url.Values).Get", "(net/url.Values).Has":
		if name := t.text(args[0]); name != "" && !slices.Contains(r.query, name) {
			r.query = append(r.query, name)
		}
	default:
		for i := range min(len(args), callee.Signature().Params().Len()) {
			t.arguments[callee.Signature().Params().At(i)] = t.info.Types[args[i]].Value
		}
	}
}

func (t *trace) typeOf(e ast.Expr) types.Type {
	found := t.info.TypeOf(e)
	if tuple, ok := found.(*types.Tuple); ok {
		found = tuple.At(0).Type()
	}
	if pointer, ok := found.(*types.Pointer); ok {
		found = pointer.Elem()
	}
	if bound := t.typeArguments[found]; bound != nil {
		return bound
	}
	return found
}

func (t *trace) number(e ast.Expr) int {
	value := t.info.Types[e].Value
	if id, ok := e.(*ast.Ident); ok && value == nil {
		value = t.arguments[t.info.Uses[id]]
	}
	if value == nil {
		return http.StatusOK
	}
	n, _ := constant.Int64Val(value)
	return int(n)
}

func (t *trace) settle() {
	replies := t.route.replies
	if t.stream.mediaType != "" {
		if t.stream.mediaType != linesType {
			t.stream.value = nil
		}
		replies[http.StatusOK] = t.stream
	}
	// A wrapper replies with what its handler returns, or with nothing for nil.
	if value := replies[http.StatusOK].value; value != nil && types.IsInterface(value) {
		delete(replies, http.StatusOK)
		if t.returned != nil {
			delete(replies, http.StatusNoContent)
			replies[http.StatusOK] = body{jsonType, t.returned}
		}
	}
}
