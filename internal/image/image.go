// Package image describes the read-only root file systems that sandboxes start from.
package image

import "github.com/paddock-sandbox/paddock/api"

// Image is a root file system: layers over a tree of host paths.
type Image struct {
	// Layers are folders in the format of package layer, topmost first. Their
	// files belong to root unless marked otherwise.
	Layers []string `json:"layers"`
	// Binds lie below all layers, so a layer's whiteout hides a host file.
	Binds []Bind `json:"binds"`
	// Env holds NAME=value pairs that every command starts with.
	Env []string `json:"env"`

	// The rest is set for a stored image, whose first layer is what Paddock adds to it.
	Digest  string   `json:"digest,omitempty"`
	Workdir string   `json:"workdir,omitempty"`
	Account *Account `json:"account,omitempty"`
	// Template is run at each boot.
	Template *api.Template `json:"template,omitempty"`
}

// Account is an image's default user, who runs commands and owns the workspace and the shares.
type Account struct {
	// User is the image's USER. If it is empty, the user is api.DefaultUser.
	User string `json:"user,omitempty"`
	UID  uint32 `json:"uid"`
	GID  uint32 `json:"gid"`
	Home string `json:"home"`
}

// Described returns what is known of the image on any host: all but its paths on this one.
func (i Image) Described() Image {
	i.Layers, i.Binds = nil, nil
	return i
}

// Owner returns the default user.
func (i Image) Owner() Account {
	if i.Account == nil {
		return Account{UID: api.DefaultUID, GID: api.DefaultUID, Home: api.DefaultHome}
	}
	return *i.Account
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
