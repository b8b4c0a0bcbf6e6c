//go:build linux

package sandbox

// IDs lists the sandboxes of all teams, in no order. It is much cheaper than describing them.
func (m *Manager) IDs() (ids []string) {
	for _, b := range m.boxes() {
		ids = append(ids, b.id)
	}
	return ids
}
