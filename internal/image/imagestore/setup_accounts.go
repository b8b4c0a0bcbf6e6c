//go:build linux

package imagestore

import (
	"cmp"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image"
)

// addAccounts gives the image an account named `user`, unless it has one, and
// returns the account that its USER, or else `user`, stands for.
func (s *setup) addAccounts(spec string) (image.Account, error) {
	const name, id = api.DefaultUser, api.DefaultUID
	shell := "/bin/sh"
	if _, ok := s.find("/bin/bash"); ok {
		shell = "/bin/bash"
	}
	// Where another account has the same id, the first line gives it its name.
	first := spec == ""
	passwd := s.addLine("/etc/passwd", "root:x:0:0:root:/root:"+shell+"\n", fmt.Sprintf("%s:x:%[2]d:%[2]d::%s:%s\n", name, id, api.DefaultHome, shell), first)
	groups := s.addLine("/etc/group", "root:x:0:\n", fmt.Sprintf("%s:x:%d:\n", name, id), first)
	if _, ok := s.find("/etc/shadow"); ok {
		s.addLine("/etc/shadow", "", name+":*:::::::\n", false)
	}
	return findAccount(cmp.Or(spec, name), passwd, groups)
}

// addLine puts the default user's line in a file like /etc/passwd, and returns the content.
func (s *setup) addLine(file, ifEmpty, line string, beforeSameID bool) string {
	content, attr := s.read(file)
	if findRecord(content, 0, api.DefaultUser) != nil {
		return content
	}
	if content = cmp.Or(content, ifEmpty); content != "" && !strings.HasSuffix(content, "\n") {
		content += "\n"
	}
	at := len(content)
	if other := findRecord(content, 2, strconv.Itoa(api.DefaultUID)); other != nil && beforeSameID {
		at = strings.Index("\n"+content, "\n"+strings.Join(other, ":")+"\n")
	}
	content = content[:at] + line + content[at:]
	s.addFile(file, attr, content)
	return content
}

// findRecord returns the fields of the first line that has value in the given one.
func findRecord(database string, field int, value string) []string {
	for line := range strings.SplitSeq(database, "\n") {
		if record := strings.Split(line, ":"); len(record) >= 3 && record[field] == value {
			return record
		}
	}
	return nil
}

func findAccount(spec, passwd, groups string) (image.Account, error) {
	user, group, _ := strings.Cut(spec, ":")
	record := findRecord(passwd, 0, user)
	if record == nil {
		record = findRecord(passwd, 2, user)
	}
	if len(record) < 7 {
		record = []string{user, "", user, "0", "", "/", ""} // a bare number is in root's group
		if user == "root" {
			record[2], record[5] = "0", "/root"
		}
	}
	if named := findRecord(groups, 0, group); group != "" && named != nil {
		group = named[2]
	}
	uid, uidErr := strconv.ParseUint(record[2], 10, 32)
	gid, gidErr := strconv.ParseUint(cmp.Or(group, record[3]), 10, 32)
	if uidErr != nil || gidErr != nil {
		return image.Account{}, api.Errorf(api.Invalid, "the image's user is %.100q, which its /etc/passwd or /etc/group lacks", spec).
			WithHint("Correct USER, and build the image again.")
	}
	return image.Account{User: spec, UID: uint32(uid), GID: uint32(gid), Home: path.Join("/", record[5])}, nil
}
