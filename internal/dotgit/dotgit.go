// Package dotgit recognises every name that some file system takes for ".git".
package dotgit

import (
	"strings"
	"unicode"
)

// IsName reports whether one element of a path is .git on Linux, macOS or Windows.
func IsName(name string) bool {
	if !strings.ContainsAny(name, "gG") {
		return false
	}
	// Windows parts names at a backslash too.
	for part := range strings.SplitSeq(name, `\`) {
		part = Fold(part)
		number, short := strings.CutPrefix(part, "git~")
		if part == ".git" || short && number != "" && strings.Trim(number, "0123456789") == "" {
			return true
		}
	}
	return false
}

// InPath reports whether any element of a slash-separated path is .git.
func InPath(path string) bool {
	for name := range strings.SplitSeq(path, "/") {
		if IsName(name) {
			return true
		}
	}
	return false
}

// Fold gives the same result for names that some file system takes for one.
func Fold(name string) string {
	// NTFS drops a stream's name, and dots and spaces at the end.
	name, _, _ = strings.Cut(strings.Map(fold, name), ":")
	return ligatures.Replace(strings.TrimRight(name, ". "))
}

// ligatures are the letters that case folding turns into several ASCII ones.
var ligatures = strings.NewReplacer("ß", "ss", "ﬀ", "ff", "ﬁ", "fi", "ﬂ", "fl", "ﬃ", "ffi", "ﬄ", "ffl", "ﬅ", "st", "ﬆ", "st")

// fold drops the code points that HFS+ and case-folding Linux file systems ignore.
func fold(r rune) rune {
	if r > unicode.MaxASCII && unicode.In(r, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
		return -1
	}
	return unicode.ToLower(unicode.ToUpper(r))
}
