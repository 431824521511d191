// Package lockfile keeps processes out of each other's folders, where the file
// system has locks. Where it has none, every lock is granted.
package lockfile

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

// ErrHeld means that another process has the lock.
var ErrHeld = errors.New("the lock is held")

// Try takes a lock for this process alone, or fails at once.
func Try(path string) (release func(), err error) {
	lock := flock.New(path)
	taken, err := lock.TryLock()
	return outcome(lock, taken, err)
}

// Wait takes a lock for this process alone, once it is free.
func Wait(ctx context.Context, path string) (release func(), err error) {
	lock := flock.New(path)
	taken, err := lock.TryLockContext(ctx, 50*time.Millisecond)
	return outcome(lock, taken, err)
}

// Share takes a lock that others may share too, once nobody has it alone.
func Share(ctx context.Context, path string) (release func(), err error) {
	lock := flock.New(path)
	taken, err := lock.TryRLockContext(ctx, 50*time.Millisecond)
	return outcome(lock, taken, err)
}

func outcome(lock *flock.Flock, taken bool, err error) (release func(), _ error) {
	release = func() { _ = lock.Close() } // the lock ends with the process in any case
	switch {
	case taken, errors.Is(err, errors.ErrUnsupported), errors.Is(err, syscall.ENOLCK):
		return release, nil
	case err == nil:
		err = ErrHeld
	}
	release()
	return nil, err
}
