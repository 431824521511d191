package tensor_test

import (
	"fmt"
	"os"

	"github.com/scree-ml/scree/tensor"
)

func Example() {
	x := tensor.FromSlice([]float32{1, 2, 3, 4, 5, 6}, 2, 3)
	centered := x.Sub(x.Mean(-1, tensor.KeepDims)) // nothing is computed yet
	fmt.Println(centered.Mul(0.5))
	fmt.Println(x.MatMul(x.T()))
	// Output:
	// [[-0.5  0.   0.5]
	//  [-0.5  0.   0.5]]
	// [[14. 32.]
	//  [32. 77.]]
}

func ExampleTensor_Slice() {
	x := tensor.Arange(5)
	fmt.Println(x.Slice(0, 0, 5, 2), x.Slice(0, -2, tensor.End, -1), x.SetSlice(0, 1, 3, 1, 9))
	// Output: [0 2 4] [3 2 1 0] [0 9 9 3 4]
}

func ExampleEinsum() {
	x := tensor.Arange(4).Reshape(2, 2)
	fmt.Println(tensor.Einsum("ii", x), tensor.Einsum("ij,ij->i", x, x))
	// Output: 3 [ 1 13]
}

func ExampleToSlice() {
	_, err := tensor.ToSlice[float32](tensor.Ones(3).IndexSelect(0, tensor.FromSlice([]int{7})))
	fmt.Println(err)
	// Output: gather: index 7 is out of range for axis 0 of [3]
}

func ExampleCommit() {
	a, b := tensor.NewState(tensor.Scalar(1)), tensor.NewState(tensor.Scalar(1))
	for range 10 {
		if err := tensor.Commit([]tensor.Assignment{a.Assign(b), b.Assign(a.Value().Add(b))}); err != nil {
			panic(err)
		}
	}
	fmt.Println(a, b)
	// Output: 89 144
}

func ExampleCatch() {
	fmt.Println(tensor.Catch(func() { tensor.Zeros(4, 64, 768).MatMul(tensor.Zeros(3072, 768)) }))
	// Output: matmul: [4 64 768] × [3072 768]: inner sizes 768 and 3072 differ
}

func ExampleWriteDOT() {
	w := tensor.NewVariable(tensor.Zeros())
	w.SetName(`the "weight"`)
	if err := tensor.WriteDOT(os.Stdout, w.Value().Mul(2)); err != nil {
		panic(err)
	}
	// Output:
	// digraph {
	// 	node [shape=box];
	// 	n0 [label="the \"weight\"\nfloat32 []"];
	// 	n1 [label="2.0\nfloat32 []"];
	// 	n2 [label="mul\nfloat32 []"];
	// 	n0 -> n2;
	// 	n1 -> n2;
	// }
}

func ExampleProfile() {
	x := tensor.Ones(1024).Contiguous().Clone()
	report := tensor.Profile(func() { x.Mul(2).Exp().Clone() })
	fmt.Println(report.Ops[0].Name, report.Ops[0].Calls, report.Ops[0].Bytes)
	// Output: mul+exp 1 4096
}
