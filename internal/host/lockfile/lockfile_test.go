package lockfile

import (
	"errors"
	"io/fs"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/gofrs/flock"

	"github.com/scree-ml/scree/internal/testing/testutil"
)

func TestALockExcludesUntilItIsReleased(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	release, err := Share(t.Context(), path)
	testutil.Must(t, err)
	if _, err := Try(path); !errors.Is(err, ErrHeld) {
		t.Errorf("got %v", err)
	}
	release()
	release, err = Try(path)
	testutil.Must(t, err)
	release()
}

func TestAFileSystemWithoutLocksGrantsThem(t *testing.T) {
	for answer, granted := range map[syscall.Errno]bool{syscall.ENOSYS: true, syscall.ENOLCK: true, syscall.EOPNOTSUPP: true, syscall.EACCES: false} {
		if _, err := outcome(flock.New("lock"), false, &fs.PathError{Op: "flock", Err: answer}); (err == nil) != granted {
			t.Errorf("%v gave %v", answer, err)
		}
	}
}
