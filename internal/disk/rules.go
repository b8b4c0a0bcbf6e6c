//go:build linux

package disk

import "strings"

// mark is what a rule says of its path.
type mark uint8

const (
	hidden      mark = 1 << iota // does not exist, and cannot be made
	fixed                        // cannot be removed, replaced or renamed
	readOnly                     // inherited: nothing can be changed
	userOwned                    // inherited: host files belong to the default user
	publicOnly                   // inherited: host files that not all may read are left out
	inheritable = readOnly | userOwned | publicOnly
)

// rule is a tree of marks by path. The nil rule marks nothing.
type rule struct {
	marks    mark
	children map[string]*rule
	// content, if not zero, is a descriptor of what is shown in the file's place.
	content int
	// spellings are the names that a share's rule was given for. It covers all that fold alike.
	spellings []string
	// shadow, if set, is the name of the guest's own file for a hidden path.
	shadow string
	// twins are names that fold like a child's, but are known to be other files.
	twins map[string]bool
}

// at returns the rule for a path, adding it if need be.
func (r *rule) at(path string) *rule {
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || name == "." {
			continue
		}
		if r.children == nil {
			r.children = map[string]*rule{}
		}
		if r.children[name] == nil {
			r.children[name] = &rule{}
		}
		r = r.children[name]
	}
	return r
}

func (r *rule) child(name string) *rule {
	if r == nil {
		return nil
	}
	return r.children[name]
}

func (r *rule) has(m mark) bool { return r != nil && r.marks&m != 0 }

// below gives the marks of a child, from its parent's marks and its own rule.
func (m mark) below(r *rule) mark {
	m &= inheritable
	if r != nil {
		m |= r.marks
	}
	return m
}
