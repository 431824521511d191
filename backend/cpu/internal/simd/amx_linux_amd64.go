package simd

import "golang.org/x/sys/unix"

// permitAMX asks for the tile registers, which Linux gives only on request.
func permitAMX() bool {
	const requestPermission, tileData = 0x1023, 18
	_, _, errno := unix.RawSyscall(unix.SYS_ARCH_PRCTL, requestPermission, tileData, 0)
	return errno == 0
}
