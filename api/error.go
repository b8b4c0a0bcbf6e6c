package api

import (
	"errors"
	"fmt"
)

// Kind sorts errors by what the caller should do next.
type Kind string

// The kinds of error.
const (
	Invalid     Kind = "invalid"     // correct the request
	NotFound    Kind = "not_found"   // the thing named does not exist
	Conflict    Kind = "conflict"    // the present state forbids it
	Denied      Kind = "denied"      // not permitted
	Exhausted   Kind = "exhausted"   // a limit was reached
	Unsupported Kind = "unsupported" // this host or tier cannot do it
	Unavailable Kind = "unavailable" // a retry may work
	Asleep      Kind = "asleep"      // the sandbox is paused, and the call asked not to wake it
	Internal    Kind = "internal"    // a fault in Paddock
)

// HTTPStatus is the status with which the API reports the kind. These are
// plain numbers because the guest agent imports this package, and not net/http.
func (k Kind) HTTPStatus() int {
	switch k {
	case Invalid:
		return 400
	case NotFound:
		return 404
	case Conflict, Asleep, InTransit:
		return 409
	case Denied:
		return 403
	case Exhausted:
		return 429
	case Unsupported:
		return 501
	case Unavailable:
		return 503
	default:
		return 500
	}
}

// Error is a failure with a kind and, where there is one, the next step.
type Error struct {
	Kind    Kind   `json:"kind"`
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`

	cause error
}

// Errorf makes an Error. It understands %w.
func Errorf(kind Kind, format string, args ...any) *Error {
	err := fmt.Errorf(format, args...)
	return &Error{Kind: kind, Message: err.Error(), cause: err}
}

// WithHint sets the next step, and returns e.
func (e *Error) WithHint(format string, args ...any) *Error {
	e.Hint = fmt.Sprintf(format, args...)
	return e
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error { return e.cause }

// AsError describes any error as an Error. The message is the whole chain's;
// the kind and hint are those of the first Error in it.
func AsError(err error) *Error {
	out := &Error{Kind: Internal, Message: err.Error(), cause: err}
	if inner, ok := errors.AsType[*Error](err); ok {
		out.Kind, out.Hint = inner.Kind, inner.Hint
	}
	return out
}

// IsKind reports whether err is an error of the given kind.
func IsKind(err error, kind Kind) bool {
	return err != nil && AsError(err).Kind == kind
}
