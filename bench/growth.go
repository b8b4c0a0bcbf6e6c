//go:build linux

package main

import "fmt"

// linear is the mark for ten times the work. The rest is for caches, and for sorting.
const linear = 15

// growth is one step's times at the usual size, and at ten times that.
type growth struct {
	step       string
	usual, big samples
}

func (g *growth) at(big bool) *samples {
	if big {
		return &g.big
	}
	return &g.usual
}

func growthResults(usual, big string, steps ...*growth) (results []result) {
	for _, g := range steps {
		results = append(results, result{
			name: fmt.Sprintf("%s, %s", g.step, big), unit: "ms", ours: g.big, peerName: usual, peer: g.usual, maxRatio: linear,
		})
	}
	return results
}
