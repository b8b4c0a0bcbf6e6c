//go:build linux

package server

import (
	"cmp"
	"io/fs"
	"net/http"
	"path"
	"slices"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

func (s *Server) listFolder(w http.ResponseWriter, r *http.Request) error {
	agent, release, err := s.sandboxes.FileAgent(r.Context(), r.PathValue("ref"))
	if err != nil {
		return err
	}
	defer release()
	pending, err := agent.ListDir(r.Context(), wire.File{Path: r.URL.Query().Get("path"), Depth: 1})
	if err != nil {
		return err
	}
	found, err := pending()
	if err != nil {
		return err
	}
	slices.SortFunc(found, func(a, b wire.Entry) int { return cmp.Compare(a.Path, b.Path) })
	folders, others := []api.Listed{}, []api.Listed{}
	for _, each := range found {
		entry := api.Listed{Name: path.Base(each.Path), Type: entryType(each), Size: each.Size, Modified: each.Modified, Target: each.Target}
		if entry.Type == api.ListedFolder {
			folders = append(folders, entry)
		} else {
			others = append(others, entry)
		}
	}
	return httpjson.Write(w, http.StatusOK, append(folders, others...))
}

func entryType(entry wire.Entry) api.ListedType {
	switch mode := fs.FileMode(*cmp.Or(entry.TargetMode, &entry.Mode)); {
	case mode.IsDir():
		return api.ListedFolder
	case mode.IsRegular():
		return api.ListedFile
	default:
		return api.ListedOther
	}
}
