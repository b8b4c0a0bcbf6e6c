package config

import (
	"errors"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// closingQuotes gives, for each mark that opens a value, the marks that may close it.
// The curly ones come from word processors and chat programs.
var closingQuotes = map[rune]string{
	'"': `"`, '\'': `'`, '`': "`",
	'“': `”“"`, '”': `”"`, '„': `“”"`, '‘': `’‘'`, '’': `’'`,
}

var (
	exportPrefix  = regexp.MustCompile(`^export[\s\pZ]+`)
	inlineComment = regexp.MustCompile(`[\s\pZ]#.*`)
)

// ReadEnvFile returns the NAME=value pairs of a .env file.
//
// Nothing in it can reach for the host's variables, neither a name alone nor
// ${NAME}: such files lie in projects, where an agent may have edited them.
func ReadEnvFile(path string) ([]string, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	return parseEnvFile(path, text)
}

// parseEnvFile's errors quote no value, since values are often keys.
func parseEnvFile(path, text string) (pairs []string, err error) {
	for number := 1; text != ""; {
		line, rest, _ := strings.Cut(text, "\n")
		if trimmed := strings.TrimSpace(line); trimmed != "" && !strings.HasPrefix(trimmed, "#") {
			left, _, found := strings.Cut(line, "=")
			name := exportPrefix.ReplaceAllString(strings.TrimSpace(left), "")
			if !found || !variableName.MatchString(name) {
				return nil, lineError(path, number, "this line is not NAME=value").
					WithHint("Start a comment with #, and put a value of several lines in quotes. To pass in a variable of your own, use `-e NAME`.")
			}
			var value string
			if value, rest, err = cutValue(text[len(left)+1:]); err != nil {
				return nil, lineError(path, number, "the value of %s %v", name, err).
					WithHint(`Put the whole value in one pair of quotes. Inside double quotes, write \" for a quote.`)
			}
			pairs = append(pairs, name+"="+value)
		}
		number += strings.Count(text[:len(text)-len(rest)], "\n")
		text = rest
	}
	return pairs, nil
}

// cutValue splits what follows "=" into a value and the lines after it.
func cutValue(text string) (value, rest string, err error) {
	quoted := strings.TrimLeftFunc(text, func(r rune) bool { return r != '\n' && unicode.IsSpace(r) })
	opening, size := utf8.DecodeRuneInString(quoted)
	if closingQuotes[opening] == "" {
		line, rest, _ := strings.Cut(text, "\n")
		return strings.TrimSpace(inlineComment.ReplaceAllString(line, "")), rest, nil
	}
	value, rest, closed := cutQuoted(quoted[size:], closingQuotes[opening])
	if !closed {
		return "", "", errors.New("has no closing quote")
	}
	tail, rest, _ := strings.Cut(rest, "\n")
	if tail = strings.TrimSpace(tail); tail != "" && tail != ";" && !strings.HasPrefix(tail, "#") {
		return "", "", errors.New("goes on after its closing quote")
	}
	return value, rest, nil
}

// cutQuoted reads up to a closing mark. Escapes count only in double quotes.
func cutQuoted(text, closing string) (value, rest string, closed bool) {
	const escapes, meanings = "nrt\"\\$`", "\n\r\t\"\\$`"
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case closing == "'" && strings.HasPrefix(text, `'\''`): // as a shell writes an apostrophe
			out.WriteByte('\'')
			size = len(`'\''`)
		case strings.ContainsRune(closing, r):
			return out.String(), text[size:], true
		case r == '\\' && strings.Contains(closing, `"`) && len(text) > 1 && strings.IndexByte(escapes, text[1]) >= 0:
			out.WriteByte(meanings[strings.IndexByte(escapes, text[1])])
			size = 2
		default:
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return "", "", false
}
