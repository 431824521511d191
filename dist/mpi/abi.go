package mpi

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/scree-ml/scree/internal/host/dynlib"
)

// A handle is a pointer in Open MPI and an int in MPICH. Either fits a register,
// so one set of signatures serves both.
type handle = uintptr

type functions struct {
	Init     func(argc, argv unsafe.Pointer, required int32, provided *int32) int32 `c:"MPI_Init_thread"`
	Finalize func() int32                                                           `c:"MPI_Finalize"`
	Abort    func(comm handle, status int32) int32                                  `c:"MPI_Abort"`
	Rank     func(comm handle, rank *int32) int32                                   `c:"MPI_Comm_rank"`
	Size     func(comm handle, size *int32) int32                                   `c:"MPI_Comm_size"`

	AllReduce func(from, to uintptr, count int32, datatype, op, comm handle, request *handle) int32                    `c:"MPI_Iallreduce"`
	Reduce    func(from, to uintptr, count int32, datatype, op handle, root int32, comm handle, request *handle) int32 `c:"MPI_Ireduce"`
	Broadcast func(buffer uintptr, count int32, datatype handle, root int32, comm handle, request *handle) int32       `c:"MPI_Ibcast"`
	Test      func(request *handle, done *int32, status uintptr) int32                                                 `c:"MPI_Test"`
}

const threadFunneled = 1

// constants are what the two ABIs disagree on.
type constants struct {
	world, sum                    handle
	byte, int64, float32, float64 handle
	inPlace, ignoreStatus         uintptr
}

var mpichConstants = constants{
	world: 0x44000000, sum: 0x58000003,
	byte: 0x4c00010d, int64: 0x4c00083a, float32: 0x4c00040a, float64: 0x4c00080b,
	inPlace: ^uintptr(0), ignoreStatus: 1,
}

func constantsOf(library *dynlib.Library) (constants, error) {
	var failures []error
	global := func(name string) handle {
		address, err := library.Address("ompi_mpi_" + name)
		failures = append(failures, err)
		return address
	}
	openMPI := constants{
		world: global("comm_world"), sum: global("op_sum"),
		byte: global("byte"), int64: global("int64_t"), float32: global("float"), float64: global("double"),
		inPlace: 1, ignoreStatus: 0,
	}
	if errors.Join(failures...) == nil {
		return openMPI, nil
	}
	// MPICH's mpi.h defines MPI_DUP_FN as this, so every library with its ABI has it.
	if _, err := library.Address("MPIR_Dup_fn"); err != nil {
		return constants{}, fmt.Errorf("%s has the ABI of neither Open MPI nor MPICH", library.Path)
	}
	return mpichConstants, nil
}

func check(what string, code int32) error {
	if code != 0 {
		return fmt.Errorf("mpi: %s failed with code %d", what, code)
	}
	return nil
}
