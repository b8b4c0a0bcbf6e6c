package api

import "time"

// The images that need no pull.
const (
	HostImage = "host" // this machine's own programs
	BaseImage = "base" // Debian with the usual tools, made on first use
)

// Image describes a stored image.
type Image struct {
	// Digest is that of the image's manifest. It never comes to mean anything else.
	Digest string `json:"digest"`
	// Names are the tags, such as python:3.13, that lead to it now.
	Names     []string  `json:"names"`
	Platform  string    `json:"platform"`
	CreatedAt time.Time `json:"created_at,omitzero"` // by its maker's word
	AddedAt   time.Time `json:"added_at"`
	// SizeBytes is its unpacked size. Layers that images share count for each.
	SizeBytes int64 `json:"size_bytes"`
	Layers    int   `json:"layers"`

	User       string            `json:"user,omitempty"`
	Workdir    string            `json:"workdir,omitempty"`
	Env        []string          `json:"env,omitempty"`
	Entrypoint []string          `json:"entrypoint,omitempty"`
	Cmd        []string          `json:"cmd,omitempty"`
	Labels     map[string]string `json:"labels,omitempty"`
	// Template is set if its sandboxes begin with a program running.
	Template *Template `json:"template,omitempty"`

	// UsedBy names the sandboxes and snapshots that keep it from being removed.
	UsedBy []string `json:"used_by"`
}

// RegistryAuth is a login for one registry. The daemon uses it for one call, and keeps no copy.
type RegistryAuth struct {
	// Registry is the host that may be sent the rest.
	Registry      string `json:"registry"`
	Username      string `json:"username,omitempty"`
	Password      string `json:"password,omitempty"`
	IdentityToken string `json:"identity_token,omitempty"`
	RegistryToken string `json:"registry_token,omitempty"`
}

// ImageOrigin says what a name would take, so that a client can find the login.
type ImageOrigin struct {
	// Present is set if a sandbox can start from the name as things are.
	Present bool `json:"present"`
	// Registry is the host that a pull of the name would ask, if any.
	Registry string `json:"registry,omitempty"`
}

// PullRequest fetches an image from a registry, or makes a built-in one.
type PullRequest struct {
	Ref string `json:"ref"`
	// IfMissing does only what creating a sandbox from Ref would.
	IfMissing bool          `json:"if_missing,omitempty"`
	Auth      *RegistryAuth `json:"auth,omitempty"`
}

// ImageSource names either an image or a sandbox, whose disk is taken as one.
type ImageSource struct {
	Image   string `json:"image,omitempty"`
	Sandbox string `json:"sandbox,omitempty"`
}

// PushRequest sends an image to a registry, under the name Ref.
type PushRequest struct {
	ImageSource
	Ref  string        `json:"ref"`
	Auth *RegistryAuth `json:"auth,omitempty"`
}

// TagRequest gives an image a name, which any other image loses.
type TagRequest struct {
	ImageSource
	Name string `json:"name"`
}

// SwitchImageRequest puts a sandbox on another image.
type SwitchImageRequest struct {
	Image     string     `json:"image"`
	HostTools *HostTools `json:"host_tools,omitempty"`
}

// ImageProgress says how far a pull or a push has come.
type ImageProgress struct {
	Step       string `json:"step"`
	Bytes      int64  `json:"bytes,omitempty"`
	TotalBytes int64  `json:"total_bytes,omitempty"`
}

// ImageEvent is one line of the reply to a pull or a push. The last has Image or Error.
type ImageEvent struct {
	Progress *ImageProgress `json:"progress,omitempty"`
	Image    *Image         `json:"image,omitempty"`
	Error    *Error         `json:"error,omitempty"`
}
