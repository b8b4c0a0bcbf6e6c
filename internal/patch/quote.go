package patch

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Quote writes a name as git does: as it is when that is unambiguous, and
// otherwise as a C string. The result is always safe on a terminal.
func Quote(name string) string {
	var out strings.Builder
	for rest := name; rest != ""; {
		r, size := utf8.DecodeRuneInString(rest)
		if i := strings.IndexRune("\a\b\t\n\v\f\r\"\\", r); i >= 0 {
			out.WriteString(`\` + `abtnvfr"\`[i:i+1])
		} else if r != utf8.RuneError && unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			for _, b := range []byte(rest[:size]) {
				fmt.Fprintf(&out, `\%03o`, b)
			}
		}
		rest = rest[size:]
	}
	// Git cannot tell where a bare name ends if one of its parts ends in a space.
	if out.Len() == len(name) && !strings.Contains(name+"/", " /") {
		return name
	}
	return `"` + out.String() + `"`
}
