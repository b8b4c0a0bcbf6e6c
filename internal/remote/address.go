// Package remote carries the API's connections to a daemon on another machine, all
// over one link: the system's ssh, or an HTTPS connection that has been upgraded.
package remote

import (
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
)

// These keep out all that ssh could take for an option, or a shell for a command.
var (
	plainWord   = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.@-]*$`)
	programPath = regexp.MustCompile(`^(/~)?(/[A-Za-z0-9_.+-]+)+$`)
)

// Parse checks a host's address, and returns it in its standard form.
func Parse(text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSuffix(strings.TrimSpace(text), "/"))
	refuse := func(why string) (*url.URL, error) {
		// The text is not repeated, since it may hold a password.
		return nil, api.Errorf(api.Invalid, "the host's address %s", why).WithHint("Write ssh://USER@SERVER or https://SERVER, each with a :PORT if need be.")
	}
	if err != nil || u.Opaque != "" || u.Hostname() == "" || u.RawQuery != "" || u.Fragment != "" {
		return refuse("is not a URL of a machine")
	}
	ip, notIP := netip.ParseAddr(u.Hostname())
	port, badPort := strconv.ParseUint(u.Port(), 10, 16)
	_, hasPassword := u.User.Password()
	switch {
	case notIP != nil && !plainWord.MatchString(u.Hostname()), ip.Zone() != "" && !plainWord.MatchString(ip.Zone()):
		return refuse("has no valid name")
	case u.Port() != "" && (badPort != nil || port == 0):
		return refuse("has no valid port")
	case hasPassword || u.User != nil && (u.Scheme != "ssh" || !plainWord.MatchString(u.User.Username())):
		return refuse("cannot have a password, or such a user")
	case u.Scheme == "ssh" && u.Path != "" && !programPath.MatchString(u.Path):
		return refuse("may end only in the plain path of the paddock program")
	case u.Scheme == "ssh":
		return u, nil
	case u.Scheme != "https" && u.Scheme != "http":
		return refuse("is neither ssh:// nor https://")
	case u.Path != "":
		return refuse("cannot have a path")
	case u.Scheme == "http" && !ip.IsLoopback() && u.Hostname() != "localhost":
		return refuse("is http://, which would send your key and files in the clear")
	}
	return u, nil
}
