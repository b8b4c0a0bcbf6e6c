package main

import (
	"go/constant"
	"go/types"
	"reflect"
	"slices"
	"strings"
)

// schemas turns Go types into JSON Schema, as package json encodes them.
type schemas struct {
	*code
	named map[string]object
	// sent marks the types that requests hold. A request may leave any field out.
	sent map[string]bool
}

func (s *schemas) of(t types.Type, sent bool) object {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		return s.reference(t, sent)
	case *types.Pointer:
		return s.of(t.Elem(), sent)
	case *types.Slice:
		if types.Identical(t.Elem(), types.Typ[types.Byte]) {
			return object{"type": "string", "contentEncoding": "base64"}
		}
		return object{"type": "array", "items": s.of(t.Elem(), sent)}
	case *types.Array:
		return object{"type": "array", "items": s.of(t.Elem(), sent)}
	case *types.Map:
		return object{"type": "object", "additionalProperties": s.of(t.Elem(), sent)}
	case *types.Struct:
		return s.structure("", t, sent)
	case *types.Basic:
		return basic(t.Info())
	}
	return object{}
}

func basic(info types.BasicInfo) object {
	switch {
	case info&types.IsBoolean != 0:
		return object{"type": "boolean"}
	case info&types.IsInteger != 0:
		return object{"type": "integer", "format": "int64"}
	case info&types.IsFloat != 0:
		return object{"type": "number"}
	}
	return object{"type": "string"}
}

func (s *schemas) reference(t *types.Named, sent bool) object {
	name := t.Obj().Name()
	switch pkg := t.Obj().Pkg().Path(); {
	case t.String() == "time.Time":
		return object{"type": "string", "format": "date-time"}
	case strings.HasPrefix(pkg, "encoding/json"):
		return object{}
	case pkg != apiPackage:
		return s.of(t.Underlying(), sent)
	}
	if s.named[name] == nil || sent && !s.sent[name] {
		s.named[name], s.sent[name] = object{}, sent // first, for a type that holds itself
		s.named[name] = s.described(name, s.define(t, sent))
	}
	return object{"$ref": "#/components/schemas/" + name}
}

func (s *schemas) define(t *types.Named, sent bool) object {
	if t.Obj().Name() == "Text" {
		encoded := object{"type": "object", "required": []string{"base64"}, "properties": object{"base64": s.of(types.NewSlice(types.Typ[types.Byte]), sent)}}
		return object{"oneOf": []object{{"type": "string"}, encoded}}
	}
	if fields, ok := t.Underlying().(*types.Struct); ok {
		return s.structure(t.Obj().Name(), fields, sent)
	}
	schema := s.of(t.Underlying(), sent)
	// Examples and not an enum, since later versions may add values.
	var values []string
	scope := t.Obj().Pkg().Scope()
	for _, name := range scope.Names() {
		if c, ok := scope.Lookup(name).(*types.Const); ok && types.Identical(c.Type(), t) && c.Val().Kind() == constant.String {
			values = append(values, constant.StringVal(c.Val()))
		}
	}
	if values != nil {
		schema["examples"] = values
	}
	return schema
}

func (s *schemas) structure(typeName string, t *types.Struct, sent bool) object {
	properties := object{}
	return object{"type": "object", "properties": properties, "required": s.addFields(properties, typeName, t, sent)}
}

func (s *schemas) addFields(properties object, typeName string, t *types.Struct, sent bool) []string {
	required := []string{}
	for i := range t.NumFields() {
		field := t.Field(i)
		name, options, _ := strings.Cut(reflect.StructTag(t.Tag(i)).Get("json"), ",")
		inner, isStruct := field.Type().Underlying().(*types.Struct)
		switch {
		case !field.Exported() || name == "-":
			continue
		case field.Embedded() && name == "" && isStruct:
			required = append(required, s.addFields(properties, field.Name(), inner, sent)...)
			continue
		case name == "":
			name = field.Name()
		}
		schema := s.of(field.Type(), sent)
		if !strings.Contains(options, "omit") {
			required = append(required, name)
			switch field.Type().Underlying().(type) {
			case *types.Pointer, *types.Slice, *types.Map:
				schema = object{"anyOf": []object{schema, {"type": "null"}}}
			}
		}
		properties[name] = s.described(typeName+"."+field.Name(), schema)
	}
	return slices.Compact(slices.Sorted(slices.Values(required)))
}

func (s *schemas) described(key string, schema object) object {
	if text := s.comments[key]; text != "" {
		schema["description"] = text
	}
	return schema
}

func (s *schemas) finish() map[string]object {
	for name, schema := range s.named {
		if required, _ := schema["required"].([]string); s.sent[name] || len(required) == 0 {
			delete(schema, "required")
		}
	}
	return s.named
}
