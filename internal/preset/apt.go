package preset

import (
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const dpkgStatus = "/var/lib/dpkg/status"

// aptSettings suit a sandbox that has no _apt account, and a limit on its disk.
const aptSettings = `APT::Sandbox::User "root";
Acquire::Languages "none";
Dpkg::Use-Pty "false";
`

var (
	aptLine  = regexp.MustCompile(`^(deb(?:-src)?\s+(?:\[[^\]]*\]\s*)?)(\S+)(\s+[^#]*)`)
	aptField = regexp.MustCompile(`(?m)^([\w-]+):[ \t]*(.*(?:\n[ \t].*)*)`)
	comments = regexp.MustCompile(`(?m)^#.*\n?`)
	// publicKeys are where apt's keys are kept outside /usr.
	publicKeys = []string{"etc/apt/trusted.gpg", "etc/apt/trusted.gpg.d/*", "etc/apt/keyrings/*"}
)

// surveyApt gives the host image what it lacks for apt: sources, keys, and the
// list of the packages whose files it shows. An image with its own keeps those.
func surveyApt(s *survey) {
	lists, _ := filepath.Glob(s.system("etc/apt/sources.list.d/*"))
	files := []File{{"/etc/apt/apt.conf.d/00paddock", []byte(aptSettings)}}
	for _, list := range append(lists, s.system("etc/apt/sources.list")) {
		rewrite := map[string]func(string) string{".list": s.aptLines, ".sources": s.aptStanzas}[filepath.Ext(list)]
		if rewrite == nil {
			continue
		}
		if text := rewrite(s.read(list)); text != "" {
			files = append(files, File{s.inside(list), []byte(text)})
		}
	}
	if len(s.sources) == 0 {
		s.notef("this machine has no apt sources, so it allows nothing; allow your image's mirror by name")
		return
	}
	s.preset.Setups = append(s.preset.Setups, Setup{Unless: dpkgStatus, Files: func() []File { return append(files, s.dpkgFiles()...) }})
}

// inside is the sandbox's path for one of the machine's.
func (m machine) inside(name string) string {
	return path.Join("/", filepath.ToSlash(strings.TrimPrefix(name, m.root)))
}

// aptLines rewrites a list in the one-line form. Comments go, since old URLs in them may hold logins.
func (s *survey) aptLines(text string) (kept string) {
	for line := range strings.Lines(text) {
		if parts := aptLine.FindStringSubmatch(strings.TrimSpace(line)); parts != nil {
			for _, url := range s.aptSources(parts[2]) {
				kept += parts[1] + url + parts[3] + "\n"
			}
		}
	}
	return kept
}

// aptStanzas rewrites a list in the form of deb822.
func (s *survey) aptStanzas(text string) (kept string) {
	for stanza := range strings.SplitSeq(comments.ReplaceAllString(text, ""), "\n\n") {
		fields := readStanza(stanza)
		if strings.EqualFold(fields["enabled"], "no") {
			continue
		}
		if fields["uris"] = strings.Join(s.aptSources(fields["uris"]), " "); fields["uris"] == "" {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			kept += name + ": " + fields[name] + "\n"
		}
		kept += "\n"
	}
	return kept
}

// aptSources takes the first entry of a mirror list, which cloud images use.
func (s *survey) aptSources(uris string) []string {
	list := strings.Fields(uris)
	for i, uri := range list {
		if name, ok := strings.CutPrefix(uri, "mirror+file:"); ok {
			if mirrors := strings.Fields(comments.ReplaceAllString(s.read(s.system(name)), "")); len(mirrors) > 0 {
				list[i] = mirrors[0]
			}
		}
	}
	return s.eachSource(list)
}

func readStanza(stanza string) map[string]string {
	fields := map[string]string{}
	for _, field := range aptField.FindAllStringSubmatch(stanza, -1) {
		fields[strings.ToLower(field[1])] = strings.TrimRight(field[2], " \t")
	}
	return fields
}

// dpkgFiles ends in the status file, whose presence says that all is there.
func (m machine) dpkgFiles() (files []File) {
	for _, dir := range strings.Fields(`
		/etc/apt/preferences.d /etc/apt/sources.list.d /var/cache/apt/archives/partial /var/cache/debconf /var/lib/apt/lists/partial /var/log/apt
		/var/lib/dpkg/alternatives /var/lib/dpkg/info /var/lib/dpkg/triggers /var/lib/dpkg/updates`) {
		files = append(files, File{Path: dir + "/"})
	}
	// Dpkg wants a list of files for each package. Empty ones do, and are a hundredth of the size.
	lists, _ := filepath.Glob(m.system("var/lib/dpkg/info/*.list"))
	for _, list := range lists {
		files = append(files, File{Path: m.inside(list)})
	}
	for _, pattern := range slices.Concat(publicKeys, []string{"etc/debconf.conf", "var/lib/dpkg/arch", "var/lib/dpkg/diversions", "var/lib/dpkg/info/format", dpkgStatus}) {
		names, _ := filepath.Glob(m.system(pattern))
		for _, name := range names {
			if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() || info.Mode().Perm()&0o004 == 0 {
				continue // as in the host image, only what every user may read
			}
			if content, err := os.ReadFile(name); err == nil {
				files = append(files, File{m.inside(name), content})
			}
		}
	}
	return files
}
