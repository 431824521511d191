package heap

import "golang.org/x/sys/unix"

// adviseHugePages makes page faults and TLB misses rarer. It is only advice.
func adviseHugePages(memory []byte) { _ = unix.Madvise(memory, unix.MADV_HUGEPAGE) }
