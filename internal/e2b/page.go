//go:build linux

package e2b

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

const maxPage = 100

// placed is an item with its place in a list, which stays the same as others come and go.
type placed[T any] struct {
	place string
	item  T
}

func place[T any](at time.Time, id string, item T) placed[T] {
	return placed[T]{fmt.Sprintf("%020d %s", at.UnixNano(), id), item}
}

// writePage answers with the page that the query asks for, newest first unless it says otherwise.
func writePage[T any](w http.ResponseWriter, q *query, all []placed[T]) error {
	limit, direction := int(q.number("limit", maxPage, maxPage)), -1
	if q.oneOf("order", "asc", "desc") == "asc" {
		direction = 1
	}
	after, err := base64.RawURLEncoding.DecodeString(q.text("nextToken"))
	if err != nil {
		q.fail("nextToken", "one that an earlier page gave")
	}
	if limit == 0 {
		q.fail("limit", "at least 1")
	}
	if q.err != nil {
		return q.err
	}
	slices.SortFunc(all, func(a, b placed[T]) int { return direction * strings.Compare(a.place, b.place) })
	if len(after) > 0 {
		all = slices.DeleteFunc(all, func(p placed[T]) bool { return direction*strings.Compare(p.place, string(after)) <= 0 })
	}
	if len(all) > limit {
		all = all[:limit]
		w.Header().Set("X-Next-Token", base64.RawURLEncoding.EncodeToString([]byte(all[limit-1].place)))
	}
	items := make([]T, len(all))
	for i, p := range all {
		items[i] = p.item
	}
	return httpjson.Write(w, http.StatusOK, items)
}
