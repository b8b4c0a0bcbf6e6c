package cluster

import "regexp"

// A replica passes a request on as it came, with these headers added. It removes them from what callers send.
const (
	HeaderPrefix = "Paddock-Cluster-"
	// HeaderSandbox names the sandbox that the node must own. In the answer to a question, it names the one found.
	HeaderSandbox = HeaderPrefix + "Sandbox"
	// HeaderVolumes names a team whose volumes the node must have.
	HeaderVolumes = HeaderPrefix + "Volumes"
	// HeaderPurpose is one of the purposes below, or absent.
	HeaderPurpose = HeaderPrefix + "Purpose"
	// HeaderRemote and HeaderScheme say how the caller reached the replica.
	HeaderRemote = HeaderPrefix + "Remote"
	HeaderScheme = HeaderPrefix + "Scheme"
	// HeaderOperator is the id of the operator's key that the call was made with, if any.
	HeaderOperator = HeaderPrefix + "Operator"
	// HeaderElsewhere marks a reply that means: nothing was done, so ask another node.
	HeaderElsewhere = HeaderPrefix + "Elsewhere"
)

// The purposes of a request.
const (
	PurposeCreate   = "create"   // which a draining node declines
	PurposeOperator = "operator" // the native API
	// PurposeOperatorCreate is PurposeCreate for the native API.
	PurposeOperatorCreate = "operator-create"
	PurposeInside         = "inside" // commands, files and ports, which need nothing of the database
	PurposeOwns           = "owns"   // only asks whether the node would serve the sandbox, or the volumes
	PurposeSigner         = "signer" // only asks which sandbox has signed the URL
)

var idPattern = regexp.MustCompile(`^[a-z0-9]{1,64}$`)

// IsID reports whether text could be a sandbox's id, and so is worth a query.
func IsID(text string) bool { return idPattern.MatchString(text) }
