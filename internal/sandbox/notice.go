//go:build linux

package sandbox

import (
	"context"
	"fmt"
)

type noticeKey struct{}

// WithNotices returns a context whose calls pass what the user should know to
// tell, from any goroutine, before they return.
func WithNotices(ctx context.Context, tell func(notice string)) context.Context {
	return context.WithValue(ctx, noticeKey{}, tell)
}

func notify(ctx context.Context, format string, args ...any) {
	if tell, ok := ctx.Value(noticeKey{}).(func(string)); ok {
		tell(fmt.Sprintf(format, args...))
	}
}
