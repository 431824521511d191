package nvidia

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

// A C type's code says how it is passed: an integer or enum is its size, and a
// pointer is 100 plus the code of what it points to, or 0 if that is opaque.
const checks = `
#include <cuda.h>
#include <nvrtc.h>
#include <cublasLt.h>
#include <nccl.h>
#include <cstddef>
#include <type_traits>

constexpr int ANY_POINTER = -2, VOID_POINTER = 1000;
template <class T> constexpr int code() {
  using Target = std::remove_cv_t<std::remove_pointer_t<T>>;
  if constexpr (std::is_floating_point_v<T>) return -1;
  else if constexpr (!std::is_pointer_v<T>) return sizeof(T);
  else if constexpr (std::is_void_v<Target>) return VOID_POINTER;
  else if constexpr (std::is_scalar_v<Target> || std::is_same_v<Target, cublasLtMatmulHeuristicResult_t> || std::is_same_v<Target, cublasLtMatmulAlgo_t>)
    return 100 + code<Target>();
  else return 100;
}
constexpr bool same(int c, int ours) { return c == ours || (ours == ANY_POINTER && c >= 100) || (c == VOID_POINTER && ours >= 100); }
template <int... Ours, class R, class... A> constexpr bool takes(R (*)(A...)) {
  int theirs[] = {code<R>(), code<A>()...}, ours[] = {Ours...};
  for (unsigned i = 0; i < sizeof...(Ours); i++)
    if (sizeof theirs != sizeof ours || !same(theirs[i], ours[i])) return false;
  return true;
}
`

func code(t reflect.Type) int {
	switch t.Kind() {
	case reflect.UnsafePointer:
		return -2
	case reflect.Uintptr:
		return 100
	case reflect.Float32:
		return -1
	case reflect.String:
		return 101
	case reflect.Pointer:
		return 100 + code(t.Elem())
	}
	return int(t.Size())
}

func signatures() (assertions []string) {
	for _, api := range []reflect.Type{reflect.TypeFor[Driver](), reflect.TypeFor[NVRTC](), reflect.TypeFor[BLAS](), reflect.TypeFor[NCCL]()} {
		for field := range api.Fields() {
			codes := []string{fmt.Sprint(code(field.Type.Out(0)))}
			for param := range field.Type.Ins() {
				codes = append(codes, fmt.Sprint(code(param)))
			}
			// A symbol that the header renames to a later version would be the wrong one.
			symbol := field.Tag.Get("c")
			assertions = append(assertions, fmt.Sprintf("takes<%s>(&%s)", strings.Join(codes, ", "), symbol))
			if symbol != "cuEventElapsedTime" { // its later version takes the same, and drivers before 570 lack it
				assertions = append(assertions, "\n#ifdef "+symbol+"\nfalse\n#else\ntrue\n#endif\n")
			}
		}
	}
	return assertions
}

func layouts() []string {
	const name = "cublasLtMatmulHeuristicResult_t"
	heuristic := reflect.TypeFor[Heuristic]()
	assertions := []string{fmt.Sprintf("sizeof(%s) == %d", name, heuristic.Size()), fmt.Sprint("sizeof(ncclUniqueId) == ", CommIDBytes)}
	for field := range heuristic.Fields() {
		assertions = append(assertions, fmt.Sprintf("offsetof(%[1]s, %[2]s) == %[3]d && sizeof(%[1]s::%[2]s) == %[4]d", name, field.Tag.Get("c"), field.Offset, field.Type.Size()))
	}
	return assertions
}

func constants(t *testing.T) (assertions []string) {
	for _, name := range []string{"driver.go", "nvrtc.go", "cublas.go", "nccl.go"} {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		for _, decl := range file.Decls {
			if group, ok := decl.(*ast.GenDecl); ok && group.Tok == token.CONST {
				for _, spec := range group.Specs {
					c := spec.(*ast.ValueSpec)
					assertions = append(assertions, strings.TrimSpace(c.Comment.Text())+" == "+c.Values[0].(*ast.BasicLit).Value)
				}
			}
		}
	}
	return assertions
}

func TestBindingsMatchNVIDIAsHeaders(t *testing.T) {
	toolkit := os.Getenv("SCREE_TEST_TOOLKIT")
	if toolkit == "" {
		t.Skip("SCREE_TEST_TOOLKIT is not set")
	}
	compile := func(assertions ...string) ([]byte, error) {
		compiler := exec.CommandContext(t.Context(), "g++", "-x", "c++", "-std=c++17", "-fsyntax-only", "-isystem", filepath.Join(toolkit, "include"), "-")
		compiler.Stdin = strings.NewReader(checks + "static_assert(" + strings.Join(assertions, ");\nstatic_assert(") + ");\n")
		return compiler.CombinedOutput()
	}
	if output, err := compile(append(append(signatures(), layouts()...), constants(t)...)...); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	if _, err := compile("takes<4, 108, 4>(&cuMemAlloc_v2)"); err == nil {
		t.Error("a wrong signature passed")
	}
}
