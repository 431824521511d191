// Package progress lets slow work deep in a call say how far it has got.
package progress

import "context"

// A Func is told that done of total bytes of some work are finished. The total
// is -1 until it is known, and equals done in the last call.
type Func func(label string, done, total int64)

type key struct{}

// With returns a context whose work reports to f.
func With(ctx context.Context, f Func) context.Context { return context.WithValue(ctx, key{}, f) }

// Report tells the context's Func, if it has one.
func Report(ctx context.Context, label string, done, total int64) {
	if f, ok := ctx.Value(key{}).(Func); ok {
		f(label, done, total)
	}
}

type notesKey struct{}

// WithNotes returns a context whose work calls note for what a user should be told.
func WithNotes(ctx context.Context, note func(format string, args ...any)) context.Context {
	return context.WithValue(ctx, notesKey{}, note)
}

// Notef tells the context's listener, if it has one.
func Notef(ctx context.Context, format string, args ...any) {
	if note, ok := ctx.Value(notesKey{}).(func(string, ...any)); ok {
		note(format, args...)
	}
}
