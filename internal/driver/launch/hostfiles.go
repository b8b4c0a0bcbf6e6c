//go:build linux

package launch

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/diskserver/serverconfig"
	"github.com/paddock-sandbox/paddock/internal/image"
)

// HostFile is a file of an image's binds that saved processes have open or mapped.
type HostFile struct {
	Path    api.Text `json:"path"` // in the guest
	Size    int64    `json:"size"`
	ModTime int64    `json:"mod_time"`
}

// HostFilesInUse looks at the descriptors of the process that reads them for the guest.
func HostFilesInUse(pid int) ([]HostFile, error) {
	dir := fmt.Sprintf("/proc/%d/fd", pid)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var files []HostFile
	for _, entry := range entries {
		link := filepath.Join(dir, entry.Name())
		target, _ := os.Readlink(link)
		path, ok := strings.CutPrefix(target, serverconfig.HostTree+"/")
		var st unix.Stat_t
		if path = "/" + path; !ok || strings.HasPrefix(path, filepath.Dir(driver.AgentPath)+"/") ||
			unix.Stat(link, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFREG {
			continue
		}
		if st.Nlink == 0 {
			return nil, api.Errorf(api.Conflict, "it is using %s, which has since been replaced on the host", strings.TrimSuffix(path, " (deleted)")).
				WithHint("Restart the program that uses it, or keep only the files.")
		}
		if !strings.HasPrefix(path, api.WorkspaceDir+"/") {
			files = append(files, HostFile{Path: api.Text(path), Size: st.Size, ModTime: st.Mtim.Nano()})
		}
	}
	return files, nil
}

// CheckHostFiles fails as driver.ErrIncompatible if one has changed.
func CheckHostFiles(files []HostFile, img image.Image) error {
	for _, file := range files {
		name := string(file.Path)
		i := slices.IndexFunc(img.Binds, func(bind image.Bind) bool { return strings.HasPrefix(name+"/", bind.Target+"/") })
		if i < 0 || filepath.Clean(name) != name { // the list may be a stranger's
			return fmt.Errorf("%w: %.200q was in use, and this machine's image lacks it", driver.ErrIncompatible, name)
		}
		info, err := os.Stat(img.Binds[i].Source + name[len(img.Binds[i].Target):])
		if err != nil || info.Size() != file.Size || info.ModTime().UnixNano() != file.ModTime {
			return fmt.Errorf("%w: %s was in use, and has changed on the host", driver.ErrIncompatible, file.Path)
		}
	}
	return nil
}
