package nvidia

import (
	"fmt"
	"unsafe"
)

// NCCL constants.
const (
	CommIDBytes = 128 // NCCL_UNIQUE_ID_BYTES
	CommSum     = 0   // ncclSum
	CommUint8   = 1   // ncclUint8
	CommInt64   = 4   // ncclInt64
	CommFloat32 = 7   // ncclFloat32
	CommFloat64 = 8   // ncclFloat64
)

// NCCL is the library of collective operations between GPUs.
type NCCL struct {
	ErrorString func(result Result) string     `c:"ncclGetErrorString"`
	NewID       func(id unsafe.Pointer) Result `c:"ncclGetUniqueId"`
	// The older ncclCommInitRank takes its id by value, which not every platform's calls can pass.
	Join func(comm *Handle, size, rank, idCount int32, ids, config unsafe.Pointer) Result `c:"ncclCommInitRankScalable"`

	GroupStart func() Result `c:"ncclGroupStart"`
	GroupEnd   func() Result `c:"ncclGroupEnd"`

	AllReduce func(from, to Handle, count uint64, datatype, op int32, comm, stream Handle) Result       `c:"ncclAllReduce"`
	Reduce    func(from, to Handle, count uint64, datatype, op, root int32, comm, stream Handle) Result `c:"ncclReduce"`
	Broadcast func(from, to Handle, count uint64, datatype, root int32, comm, stream Handle) Result     `c:"ncclBroadcast"`
}

// Check returns the error for a result of NCCL, or nil.
func (n *NCCL) Check(what string, result Result) error {
	if result == 0 {
		return nil
	}
	return fmt.Errorf("nccl: %s: %s; NCCL_DEBUG=WARN says more", what, n.ErrorString(result))
}
