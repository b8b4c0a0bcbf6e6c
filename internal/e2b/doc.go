// Package e2b serves E2B's control plane to the holders of keys. E2B's types stop here.
//
// Every resource belongs to the team that made it, and is missing to all others.
package e2b
