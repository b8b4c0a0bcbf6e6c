package policy

import (
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

const (
	maxPathBytes    = 8192
	maxRuleSegments = 64
	// maxReadings bounds the ways to read one path. An ordinary path has one or two.
	maxReadings = 64
)

// Request is what a policy needs of an HTTP request.
type Request struct {
	Method string
	// Target is the path and query as they will be sent, escapes and all: URL.RequestURI().
	Target string
	Header map[string][]string
}

// Request judges one request to a destination, which is the request's own Host.
//
// Servers differ in how they read a path, and some let a header replace the
// method or the path. So a request passes only if every reading of it does.
func (p *Policy) Request(d Destination, r Request) Verdict {
	verdict, allow, deny := p.connect(d)
	if !verdict.Allow || allow.whole != "" && deny.partial == "" {
		return verdict
	}
	methods, targets, tunnel := r.meanings()
	if tunnel {
		return Verdict{Reason: "a tunnel would hide requests from the rules for this host"}
	}
	var paths [][]string
	for _, target := range targets {
		if paths = append(paths, readings(target)...); len(paths) == 0 || len(paths) > maxReadings || readable(target) != nil {
			return Verdict{Reason: "the path is malformed, too long or too ambiguous for the rules for this host"}
		}
	}
	for _, method := range methods {
		for _, path := range paths {
			if rule := deny.matchLoosely(method, path); rule != "" {
				return Verdict{Rule: rule, Reason: reasonDenied}
			}
		}
	}
	if allow.whole != "" {
		return verdict
	}
	if verdict.Rule = allow.match(methods[0], paths[0]); verdict.Rule == "" {
		return Verdict{Reason: reasonRequest}
	}
	for _, method := range methods {
		if slices.ContainsFunc(paths, func(path []string) bool { return allow.match(method, path) == "" }) {
			return Verdict{Reason: "a server could take this for another method or path, which is not allowed"}
		}
	}
	verdict.Reason = reasonAllowed
	return verdict
}

// meanings lists the methods and the paths that a server might act on, the plain ones first.
func (r Request) meanings() (methods, paths []string, tunnel bool) {
	addMethod := func(method string) {
		if method = strings.ToUpper(strings.TrimSpace(method)); !slices.Contains(methods, method) {
			methods = append(methods, method)
		}
	}
	path, query, _ := strings.Cut(r.Target, "?")
	paths = []string{path}
	addMethod(r.Method)
	for pair := range strings.FieldsFuncSeq(query, func(c rune) bool { return c == '&' || c == ';' }) {
		name, value, _ := strings.Cut(unescape(strings.ReplaceAll(pair, "+", " ")), "=")
		// PHP reads a dot in a name as an underscore; Google's servers take $httpMethod.
		if slices.Contains([]string{"_method", ".method", "$httpmethod", "x-http-method-override"}, strings.ToLower(strings.TrimSpace(name))) {
			addMethod(value)
		}
	}
	for name, values := range r.Header {
		for _, value := range values {
			switch strings.ReplaceAll(strings.ToLower(name), "_", "-") {
			case "x-http-method-override", "x-http-method", "x-method-override":
				for method := range strings.SplitSeq(value, ",") {
					addMethod(method)
				}
			case "x-original-url", "x-rewrite-url", "x-original-uri", "x-forwarded-uri":
				path, _, _ := strings.Cut(value, "?")
				paths = append(paths, path)
			case "upgrade":
				tunnel = tunnel || !strings.EqualFold(value, "websocket")
			}
		}
	}
	return methods, paths, tunnel || slices.Contains(methods, "CONNECT") || len(methods) > maxReadings
}

// steps are what servers do to a path, each in its own choice and order.
var steps = []func(string) string{
	unescape,
	func(path string) string { return strings.ReplaceAll(path, `\`, "/") },
	func(path string) string { return path[:strings.IndexAny(path+"?", "?#\x00")] },
	func(path string) string { return strings.Join(trimSegments(path, ";"), "/") },
	mergeSlashes,
	removeDots,
	norm.NFKC.String,
}

// readings returns the decoded segments of each path that some series of steps
// makes of this one, beginning with the path as it is. It stops after maxReadings.
func readings(path string) (all [][]string) {
	if readable(path) != nil {
		return nil
	}
	forms := []string{path}
	for i := 0; i < len(forms) && len(forms) <= maxReadings; i++ {
		for _, step := range steps {
			if next := step(forms[i]); len(next) <= 4*maxPathBytes && !slices.Contains(forms, next) {
				forms = append(forms, next)
			}
		}
	}
	for _, form := range forms {
		// An encoded slash parts segments here, as it does in a rule: npm writes a scoped name with one.
		all = append(all, strings.FieldsFunc(unescape(form), func(c rune) bool { return c == '/' }))
	}
	return all
}

// readable refuses a path that servers repair in ways that cannot be foreseen.
func readable(path string) error {
	decoded, err := url.PathUnescape(path)
	if err != nil {
		return err
	}
	if len(path) > maxPathBytes || !strings.HasPrefix(path, "/") || !utf8.ValidString(decoded) || strings.ContainsFunc(decoded, unicode.IsControl) {
		return url.EscapeError(path)
	}
	return nil
}

// unescape decodes each valid escape, and leaves the others.
func unescape(text string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	var out strings.Builder
	for i := 0; i < len(text); i++ {
		if text[i] == '%' && i+3 <= len(text) {
			if decoded, err := url.PathUnescape(text[i : i+3]); err == nil {
				out.WriteString(decoded)
				i += 2
				continue
			}
		}
		out.WriteByte(text[i])
	}
	return out.String()
}

// trimSegments cuts each segment short at mark.
func trimSegments(path, mark string) []string {
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		segments[i], _, _ = strings.Cut(segment, mark)
	}
	return segments
}

func mergeSlashes(path string) string {
	for strings.Contains(path, "//") {
		path = strings.ReplaceAll(path, "//", "/")
	}
	return path
}

// removeDots follows RFC 3986, in which ".." also takes back an empty segment.
// As in a browser, a dot may be encoded.
func removeDots(path string) string {
	var kept []string
	for segment := range strings.SplitSeq(strings.TrimPrefix(path, "/"), "/") {
		switch strings.TrimRight(unescape(segment), " ") {
		case ".":
		case "..":
			kept = kept[:max(len(kept)-1, 0)]
		default:
			kept = append(kept, segment)
		}
	}
	return "/" + strings.Join(kept, "/")
}

// loosen folds what many servers ignore in a segment: case, and dots and spaces at its end.
func loosen(segment string) string {
	return strings.TrimRight(strings.ToLower(strings.ToUpper(norm.NFKC.String(segment))), ". ")
}

// matchLoosely is match for deny rules, which hold whatever the spelling.
func (c cover) matchLoosely(method string, path []string) string {
	if len(c.paths) == 0 {
		return ""
	}
	loose := make([]string, len(path))
	for i, segment := range path {
		loose[i] = loosen(segment)
	}
	return c.match(method, loose)
}
