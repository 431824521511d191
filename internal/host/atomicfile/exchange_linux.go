package atomicfile

import "golang.org/x/sys/unix"

// exchange swaps two paths at once, if both exist and the file system can.
func exchange(a, b string) error {
	return unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE)
}
