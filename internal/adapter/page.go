//go:build linux

package adapter

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/e2b"
)

const maxPage = 200

// Page returns the items that the parameters limit and cursor ask for, and the next cursor or nil.
// A cursor is a place in time, so it holds as items come and go.
func Page[T any](c *Call, all []T, ascending bool, key func(T) (time.Time, string)) (page []T, next *string, _ error) {
	limit, err := strconv.Atoi(cmp.Or(c.Query("limit"), "100"))
	if err != nil || limit < 1 || limit > maxPage {
		return nil, nil, api.Errorf(api.Invalid, "limit must be from 1 to %d", maxPage)
	}
	place := func(item T) string {
		at, id := key(item)
		return fmt.Sprintf("%020d-%s", at.UnixNano(), id)
	}
	direction := -1
	if ascending {
		direction = 1
	}
	slices.SortFunc(all, func(a, b T) int { return direction * strings.Compare(place(a), place(b)) })
	if after := c.Query("cursor"); after != "" {
		all = slices.DeleteFunc(all, func(item T) bool { return direction*strings.Compare(place(item), after) <= 0 })
	}
	if len(all) > limit {
		return all[:limit], new(place(all[limit-1])), nil
	}
	return all, nil, nil
}

// ByCreation is Page's key for sandboxes.
func ByCreation(box e2b.Lent) (time.Time, string) { return box.CreatedAt, box.ID }

// Each describes the items of a list, which is never null.
func Each[T any](items []T, describe func(T) Object) []Object {
	out := make([]Object, len(items))
	for i, item := range items {
		out[i] = describe(item)
	}
	return out
}
