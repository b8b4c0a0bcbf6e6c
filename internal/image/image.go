// Package image describes the read-only root file systems that sandboxes start from.
package image

// Image is a root file system: layers over a tree of host paths.
type Image struct {
	// Layers are folders in the format of package layer, topmost first. Their
	// files belong to root unless marked otherwise.
	Layers []string `json:"layers"`
	// Binds lie below all layers, so a layer's whiteout hides a host file.
	Binds []Bind `json:"binds"`
	// Env holds NAME=value pairs that every command starts with.
	Env []string `json:"env"`
}

// Bind shows a host file or folder, which is never written, at a guest path.
// Sockets, pipes and devices below it are left out. Binds may not nest.
type Bind struct {
	Source string `json:"source"`
	Target string `json:"target"`
	// UserOwned gives the files to the default user. Otherwise they belong to
	// root, and those that not everyone on the host may read are left out.
	UserOwned bool `json:"user_owned,omitempty"`
}
