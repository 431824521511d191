package kernels

import (
	"embed"
	"fmt"
	"strings"

	"github.com/scree-ml/scree/internal/compiler/dtype"
)

//go:embed *.cu
var files embed.FS

// A Kernel is a function in a source. No source depends on a shape, so a few serve every plan.
type Kernel struct {
	Name   string
	Shared int // bytes of dynamic shared memory

	definitions string
	files       string // separated by spaces
}

func newKernel(name, files string, definitions ...string) Kernel {
	return Kernel{Name: name, files: files, definitions: strings.Join(definitions, "\n")}
}

// Source returns the prelude, the kernel's definitions and its files.
func (k Kernel) Source() string {
	return read("prelude.cu operands.cu") + k.definitions + "\n\n" + read(k.files)
}

func read(names string) (text string) {
	for name := range strings.FieldsSeq(names) {
		content, err := files.ReadFile(name)
		if err != nil {
			panic(err)
		}
		text += string(content) + "\n"
	}
	return text
}

var typeNames = map[dtype.DType]string{
	dtype.Bool: "bool", dtype.Uint8: "u8", dtype.Int32: "int", dtype.Int64: "i64",
	dtype.Float16: "f16", dtype.BFloat16: "bf16", dtype.Float32: "float", dtype.Float64: "double",
}

func typedef(name string, d dtype.DType) string { return "typedef " + typeNames[d] + " " + name + ";" }

func macro[T int | float64 | bool | string](name string, value T) string {
	return fmt.Sprint("#define ", name, " ", fmt.Sprint(value))
}
