// Package repotest has only tests, of the repository as a whole: that the docs
// name real tests, and that imports go the right way.
package repotest
