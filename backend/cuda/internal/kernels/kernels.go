// Package kernels holds the CUDA sources, and fills in the parts that depend on
// a step's types and operations. No source depends on a shape, so a few serve
// every plan.
package kernels

import (
	"embed"
	"fmt"
	"strings"

	"github.com/scree-ml/scree/internal/dtype"
)

//go:embed *.cu
var files embed.FS

// Source returns a file after the prelude and some definitions.
func Source(file string, definitions ...string) string {
	return read("prelude.cu") + "\n" + strings.Join(definitions, "\n") + "\n\n" + read(file)
}

func read(file string) string {
	text, err := files.ReadFile(file)
	if err != nil {
		panic(err)
	}
	return string(text)
}

var typeNames = map[dtype.DType]string{
	dtype.Bool: "bool", dtype.Uint8: "u8", dtype.Int32: "int", dtype.Int64: "i64",
	dtype.Float16: "f16", dtype.BFloat16: "bf16", dtype.Float32: "float", dtype.Float64: "double",
}

// Type returns the definition that makes name stand for d.
func Type(name string, d dtype.DType) string {
	return fmt.Sprintf("typedef %s %s;", typeNames[d], name)
}

// Macro returns the definition of a macro, which may have several lines.
func Macro(name string, lines ...string) string {
	return "#define " + name + " " + strings.Join(lines, " \\\n  ")
}
