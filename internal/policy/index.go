package policy

import (
	"cmp"
	"net/netip"
	"strings"
)

// index holds the allow rules, or the deny rules, so that a verdict costs what
// the question is long and not what the rules are many.
type index struct {
	deny     bool
	any      *site
	names    map[string]*site
	suffixes map[string]*site
	v4, v6   addressNode
}

// site holds the rules that have the same host.
type site struct {
	first string // the label of the first of them
	ports map[int]*pathNode
}

// addressNode is a node of a binary tree over the bits of an address.
type addressNode struct {
	site *site
	next [2]*addressNode
}

func newIndex(deny bool) index {
	return index{deny: deny, names: map[string]*site{}, suffixes: map[string]*site{}}
}

// add files a rule. Label is how verdicts name it.
func (x *index) add(rule Rule, label string) {
	s := x.siteOf(rule)
	if s.ports == nil {
		s.first, s.ports = label, map[int]*pathNode{}
	}
	for _, port := range rule.ports(x.deny) {
		root := entry(s.ports, port)
		if rule.whole() {
			root.whole = cmp.Or(root.whole, label)
			continue
		}
		root.partial = cmp.Or(root.partial, label)
		node := root
		for _, segment := range rule.Path {
			if x.deny {
				segment = loosen(segment)
			}
			node = node.child(segment)
		}
		if node.methods == nil {
			node.methods = map[string]string{}
		}
		node.methods[rule.Method] = cmp.Or(node.methods[rule.Method], label)
	}
}

func entry[K comparable, V any](table map[K]*V, key K) *V {
	if table[key] == nil {
		table[key] = new(V)
	}
	return table[key]
}

func (x *index) siteOf(rule Rule) *site {
	switch {
	case rule.Any:
		x.any = cmp.Or(x.any, &site{})
		return x.any
	case rule.Wildcard:
		return entry(x.suffixes, rule.Name)
	case rule.Name != "":
		return entry(x.names, rule.Name)
	}
	node, bytes := x.root(rule.Prefix.Addr())
	for i := range rule.Prefix.Bits() {
		next := &node.next[bytes[i/8]>>(7-i%8)&1]
		*next = cmp.Or(*next, &addressNode{})
		node = *next
	}
	node.site = cmp.Or(node.site, &site{})
	return node.site
}

func (x *index) root(addr netip.Addr) (root *addressNode, bytes [16]byte) {
	if addr.Is4() {
		*(*[4]byte)(bytes[:]) = addr.As4()
		return &x.v4, bytes
	}
	return &x.v6, addr.As16()
}

// sites appends the sites that cover a destination's host. A name is never
// covered by a rule for an address, nor an address by a rule for a name.
func (x *index) sites(found []*site, d Destination) []*site {
	switch {
	case d.Name != "":
		found = appendSite(found, x.names[d.Name])
		if !x.deny && isHost(d.Name) {
			return found
		}
		for _, rest, more := strings.Cut(d.Name, "."); more; _, rest, more = strings.Cut(rest, ".") {
			found = appendSite(found, x.suffixes[rest])
		}
	case x.deny:
		for _, addr := range spellings(d.Addr) {
			found = x.addressSites(found, addr)
		}
	default:
		found = x.addressSites(found, plain(d.Addr))
	}
	return appendSite(found, x.any)
}

func (x *index) addressSites(found []*site, addr netip.Addr) []*site {
	node, bytes := x.root(addr)
	for i := 0; node != nil; i++ {
		if found = appendSite(found, node.site); i == addr.BitLen() {
			break
		}
		node = node.next[bytes[i/8]>>(7-i%8)&1]
	}
	return found
}

func appendSite(found []*site, s *site) []*site {
	if s == nil {
		return found
	}
	return append(found, s)
}

// cover is what the rules of an index say about one destination.
type cover struct {
	whole, partial string      // the label of a rule of each kind
	paths          []*pathNode // the rules for methods and paths
}

func (x *index) cover(d Destination) (c cover) {
	var room [8]*site
	for _, s := range x.sites(room[:0], d) {
		for _, root := range [...]*pathNode{s.ports[int(d.Port)], s.ports[AnyPort]} {
			if root == nil {
				continue
			}
			c.whole, c.partial = cmp.Or(c.whole, root.whole), cmp.Or(c.partial, root.partial)
			if root.partial != "" {
				c.paths = append(c.paths, root)
			}
		}
	}
	return c
}

// match returns the label of a rule for this method and path, if there is one.
func (c cover) match(method string, path []string) string {
	for _, root := range c.paths {
		if label := root.match(method, path); label != "" {
			return label
		}
	}
	return ""
}

// pathNode is a node of a tree over the segments of a path.
type pathNode struct {
	whole, partial string // as in cover; set at the root only

	methods  map[string]string // the labels of the rules that end here; "" is any method
	literals map[string]*pathNode
	patterns []patternEdge
}

type patternEdge struct {
	pattern string
	node    *pathNode
}

func (n *pathNode) child(segment string) *pathNode {
	if !strings.Contains(segment, "*") {
		if n.literals == nil {
			n.literals = map[string]*pathNode{}
		}
		return entry(n.literals, segment)
	}
	for _, edge := range n.patterns {
		if edge.pattern == segment {
			return edge.node
		}
	}
	n.patterns = append(n.patterns, patternEdge{segment, &pathNode{}})
	return n.patterns[len(n.patterns)-1].node
}

func (n *pathNode) match(method string, path []string) string {
	if n == nil {
		return ""
	}
	label := cmp.Or(n.methods[method], n.methods[""])
	if label == "" && method == "HEAD" { // which is a GET that leaves out the body
		label = n.methods["GET"]
	}
	if label != "" || len(path) == 0 {
		return label
	}
	label = n.literals[path[0]].match(method, path[1:])
	for _, edge := range n.patterns {
		if label == "" && matchesPattern(edge.pattern, path[0]) {
			label = edge.node.match(method, path[1:])
		}
	}
	return label
}

// matchesPattern takes a pattern with at least one *.
func matchesPattern(pattern, text string) bool {
	head, pattern, _ := strings.Cut(pattern, "*")
	text, ok := strings.CutPrefix(text, head)
	for ok {
		part, rest, more := strings.Cut(pattern, "*")
		if !more {
			return strings.HasSuffix(text, part)
		}
		_, text, ok = strings.Cut(text, part)
		pattern = rest
	}
	return false
}
