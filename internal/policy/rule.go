package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/paddock-sandbox/paddock/api"
)

const maxRuleBytes = 2048

// AnyPort is the port of a rule that ends in ":*".
const AnyPort = -1

const ruleHint = "A rule is [METHOD ]host[:port][/path], *.suffix, an address, a CIDR, @preset, or * for the public internet."

var (
	presetName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,63}$`)
	cidrForm   = regexp.MustCompile(`^\[?([0-9.]+|[0-9a-fA-F.]*:[0-9a-fA-F.]*:[0-9a-fA-F:.]*)/([0-9]+)\]?(:[^/]*)?(/.*)?$`)

	methods = []string{
		"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "CONNECT", "QUERY", "PURGE",
		"PROPFIND", "PROPPATCH", "MKCOL", "COPY", "MOVE", "LOCK", "UNLOCK", "REPORT", "SEARCH",
	}
	webPorts   = map[string]int{"http": 80, "ws": 80, "https": 443, "wss": 443}
	otherPorts = map[string]int{
		"ssh": 22, "git+ssh": 22, "git": 9418, "postgres": 5432, "postgresql": 5432, "mysql": 3306,
		"redis": 6379, "rediss": 6379, "mongodb": 27017, "amqp": 5672, "amqps": 5671,
	}
)

// Rule is one parsed rule. Exactly one of Preset, Any, Name and Prefix is set.
type Rule struct {
	Preset string
	Any    bool   // the host is *
	Name   string // in its standard form
	// Wildcard makes the rule cover the names below Name, and not Name itself.
	Wildcard bool
	Prefix   netip.Prefix
	// CIDR tells a Prefix that was written as a range from a lone address.
	CIDR bool

	Port   int    // 0 if none was given, or AnyPort
	Method string // "" for any
	// Path holds the decoded segments that a request's path begins with. A * stands for any text within one.
	Path []string
}

// Parse reads a rule. Its errors are *api.Error.
func Parse(text string) (Rule, error) {
	rule, err := parse(strings.TrimSpace(text))
	if err == nil {
		return rule, nil
	}
	if at := strings.LastIndexByte(text, '@'); at > 0 {
		text = "…" + text[at:] // what comes before may be a password
	}
	return Rule{}, api.Errorf(api.Invalid, "bad rule %.100q: %w", text, err).WithHint("%s", ruleHint)
}

// Standard returns the standard form of a rule.
func Standard(text string) (string, error) {
	rule, err := Parse(text)
	return rule.String(), err
}

func parse(text string) (rule Rule, err error) {
	words := strings.Fields(text)
	switch {
	case len(words) == 0:
		return rule, errors.New("it is empty")
	case len(text) > maxRuleBytes:
		return rule, fmt.Errorf("it is longer than %d bytes", maxRuleBytes)
	case len(words) == 2 && slices.Contains(methods, strings.ToUpper(words[0])):
		rule.Method = strings.ToUpper(words[0])
	case len(words) > 1:
		return rule, errors.New("only one HTTP method, such as GET, can come before the host; give each rule on its own")
	}
	target := words[len(words)-1]
	if name, ok := strings.CutPrefix(target, "@"); ok {
		if rule.Preset = strings.ToLower(name); rule.Method != "" || !presetName.MatchString(rule.Preset) {
			return rule, errors.New("a preset is @ and a name, such as @npm, with nothing before or after")
		}
		return rule, nil
	}
	if err := rule.readTarget(target); err != nil {
		return rule, err
	}
	if len(rule.String()) > maxRuleBytes {
		return rule, fmt.Errorf("it is longer than %d bytes", maxRuleBytes)
	}
	return rule, nil
}

// readTarget reads all of a rule but its method. It may be a pasted URL.
func (r *Rule) readTarget(target string) error {
	if end := strings.IndexAny(target, "?#"); end >= 0 {
		target = target[:end]
	}
	scheme, rest, isURL := strings.Cut(target, "://")
	if isURL = isURL && !strings.Contains(scheme, "/"); isURL {
		target, scheme = rest, strings.ToLower(scheme)
	} else if match := cidrForm.FindStringSubmatch(target); match != nil && !strings.Contains(target, "]/") {
		return errors.Join(r.readCIDR(match[1]+"/"+match[2]), r.readPort(match[3]), r.readPath(match[4]))
	}
	authority, path, _ := strings.Cut(target, "/")
	if isURL && webPorts[scheme] == 0 || strings.Contains(authority, "@") {
		return notWeb(scheme, isURL, authority)
	}
	host, port := splitPort(authority)
	if err := r.readHost(host); err != nil {
		return err
	}
	if err := r.readPort(port); err != nil {
		return err
	}
	if isURL && r.Port == 0 {
		r.Port = webPorts[scheme]
	}
	return r.readPath(path)
}

// notWeb explains a URL that no rule matches exactly: it has a user, or is for another protocol.
func notWeb(scheme string, isURL bool, authority string) error {
	host, port := splitPort(authority[strings.LastIndexByte(authority, '@')+1:])
	if _, _, err := ParseHost(host); err != nil {
		host = "HOST"
	}
	_, notNumber := strconv.ParseUint(strings.TrimPrefix(port, ":"), 10, 16)
	switch {
	case isURL && webPorts[scheme] != 0:
		return errors.New("a rule holds no user or password; leave them out, and see `paddock secret` for keys")
	case notNumber == nil:
	case !isURL: // as in git@host:owner/repository
		port = ":22"
	case otherPorts[scheme] != 0:
		port = ":" + strconv.Itoa(otherPorts[scheme])
	default:
		port = ":PORT"
	}
	return fmt.Errorf("outside HTTP, a rule names only a host and a port: write %s%s", host, port)
}

// splitPort leaves the colon on the port. A bare IPv6 address has no port.
func splitPort(authority string) (host, port string) {
	at := strings.LastIndexByte(authority, ':')
	if at < 0 || strings.Count(authority, ":") > 1 && !strings.HasSuffix(authority[:at], "]") {
		return authority, ""
	}
	return authority[:at], authority[at:]
}

func (r *Rule) readCIDR(text string) error {
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return errors.New("that is not a CIDR such as 10.0.0.0/8")
	}
	r.Prefix, r.CIDR = plainPrefix(prefix), true
	return nil
}

func (r *Rule) readHost(host string) error {
	if r.Any = host == "*"; r.Any {
		return nil
	}
	host, r.Wildcard = strings.CutPrefix(host, "*.")
	switch {
	case strings.Contains(host, ","):
		return errors.New("give each rule on its own, not in a list with commas")
	case strings.Contains(host, "*"):
		return errors.New("in a name, * can only be the whole first part, as in *.example.com")
	case strings.HasPrefix(host, "."):
		return fmt.Errorf("for the names below a domain, write %.100q", "*"+host)
	case strings.HasPrefix(host, "-"):
		return errors.New("a name cannot begin with a hyphen")
	}
	name, addr, err := ParseHost(host)
	switch {
	case err != nil:
		return err
	case strings.HasPrefix(name, "-"):
		return errors.New("a name cannot begin with a hyphen")
	case name != "":
		r.Name = name
	case r.Wildcard:
		return errors.New("for a range of addresses, write a CIDR such as 10.0.0.0/8")
	case !strings.Contains(host, ":") && strings.TrimSuffix(host, ".") != addr.String():
		// 010.0.0.1 and 8080 are far more often slips than what inet_aton makes of them.
		return fmt.Errorf("that is an unusual spelling of %s; write an address as four decimal numbers, and a port after a host", addr)
	default:
		r.Prefix = netip.PrefixFrom(addr, addr.BitLen())
	}
	return nil
}

func (r *Rule) readPort(port string) error {
	switch port {
	case "":
	case ":*":
		r.Port = AnyPort
	default:
		number, err := strconv.ParseUint(port[1:], 10, 16)
		if err != nil || number == 0 {
			return errors.New("a port is one number from 1 to 65535, or * for all")
		}
		r.Port = int(number)
	}
	return nil
}

func (r *Rule) readPath(path string) error {
	for raw := range strings.SplitSeq(path, "/") {
		decoded, err := url.PathUnescape(raw)
		switch {
		case err != nil:
			return errors.New("in a path, % begins an escape such as %20")
		case strings.Contains(strings.ToLower(raw), "%2a"):
			return errors.New("a path cannot ask for a literal *")
		case strings.ContainsFunc(decoded, unicode.IsControl) || strings.ContainsAny(decoded, `\;%`):
			return errors.New(`a path cannot hold a control character, or any of \ ; %, which servers read in different ways`)
		}
		for segment := range strings.SplitSeq(decoded, "/") {
			if segment == "." || segment == ".." {
				return errors.New("write the path without dot segments, such as /../")
			}
			if segment != "" {
				r.Path = append(r.Path, segment)
			}
		}
	}
	// A path covers all that is below it already.
	for len(r.Path) > 0 && strings.Trim(r.Path[len(r.Path)-1], "*") == "" {
		r.Path = r.Path[:len(r.Path)-1]
	}
	switch {
	case len(r.Path) == 0:
		r.Path = nil
	case len(r.Path) > maxRuleSegments:
		return fmt.Errorf("a path has at most %d segments", maxRuleSegments)
	case slices.ContainsFunc(r.Path, func(segment string) bool { return strings.Contains(segment, "**") }):
		return errors.New("** can only end a path; * stands for any text within one segment")
	}
	return nil
}

// String gives the rule's standard form, which parses to the same rule.
func (r Rule) String() string {
	if r.Preset != "" {
		return "@" + r.Preset
	}
	var out strings.Builder
	if r.Method != "" {
		out.WriteString(r.Method + " ")
	}
	out.WriteString(r.host())
	switch {
	case r.Port == AnyPort:
		out.WriteString(":*")
	case r.Port != 0:
		out.WriteString(":" + strconv.Itoa(r.Port))
	}
	for i, segment := range r.Path {
		escaped := strings.ReplaceAll(url.PathEscape(segment), "%2A", "*")
		if i == 0 && r.Prefix.IsValid() && r.Port == 0 && escaped[0] >= '0' && escaped[0] <= '9' {
			escaped = fmt.Sprintf("%%%02X", escaped[0]) + escaped[1:] // or it could be read as a CIDR
		}
		out.WriteString("/" + escaped)
	}
	return out.String()
}

func (r Rule) host() string {
	switch {
	case r.Any:
		return "*"
	case r.Wildcard:
		return "*." + r.Name
	case !r.Prefix.IsValid():
		return r.Name
	case r.CIDR:
		return r.Prefix.String()
	case r.Prefix.Addr().Is6():
		return "[" + r.Prefix.Addr().String() + "]"
	}
	return r.Prefix.Addr().String()
}

// ports lists the ports that a rule covers. With none given, a deny rule, a
// CIDR and * cover all, and any other rule those of the web.
func (r Rule) ports(deny bool) []int {
	switch {
	case r.Port != 0:
		return []int{r.Port}
	case deny || r.Any || r.CIDR:
		return []int{AnyPort}
	}
	return []int{80, 443}
}

// whole reports whether the rule covers connections, and not just some requests on them.
func (r Rule) whole() bool { return r.Method == "" && len(r.Path) == 0 }

// IsMethod reports whether word is an HTTP method that a rule can name.
func IsMethod(word string) bool { return slices.Contains(methods, strings.ToUpper(word)) }
