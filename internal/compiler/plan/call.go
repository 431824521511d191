package plan

import (
	"slices"

	"github.com/scree-ml/scree/internal/compiler/fused"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/layout"
)

// call lowers a fused operation to its kernel if the target has one, and otherwise to its definition.
func (l *lowering) call(call *fused.Call, inputs []*graph.Node, in []Operand) []lowered {
	types := make([]graph.Type, len(inputs))
	for i, input := range inputs {
		types[i] = input.Type()
		if !types[i].IsNone() && types[i].Bytes() == 0 {
			return l.expand(call, inputs)
		}
	}
	workspace, ok := l.target.Kernel(call.Op, types)
	if !ok {
		return l.expand(call, inputs)
	}

	signature := fused.SignatureFor(call.Op, inputs)
	for i, x := range in {
		isThis := func(input fused.Input) bool { return input.Index == i }
		rows := slices.ContainsFunc(signature.Rows, isThis) && x.Strides[len(x.Strides)-1] == 1
		if !x.IsDense() && !rows && !slices.ContainsFunc(signature.Strided, isThis) {
			in[i] = l.copy(x)
		}
	}
	step := Step{
		Op: graph.Call, In: in, Fused: call.Op, Workspace: Slot{Bytes: workspace},
		types: types, multiplied: indices(signature.Multiplied), mixed: indices(signature.Mixed),
		canFail: signature.CanFail, cheap: signature.Cheap && !l.traits.Batches, takesEpilogue: signature.Epilogue, followsProduct: signature.FollowsProduct,
	}
	for i, result := range signature.Results {
		out := l.temporary(result.Type)
		if order := result.Order; order != nil {
			out.Layout = layout.Dense(layout.Pick(result.Shape, order)).Permute(layout.Inverse(order))
		}
		for _, input := range result.Reuses {
			step.reuses = append(step.reuses, [2]int{i, input.Index})
		}
		if result.Optional {
			step.optional = append(step.optional, i)
		}
		if result.Activation {
			step.activations = append(step.activations, i)
		}
		if result.Spaced {
			step.spaced = append(step.spaced, i)
		}
		step.Out = append(step.Out, out)
	}
	return l.emit(step)
}

func indices(inputs []fused.Input) (list []int) {
	for _, input := range inputs {
		list = append(list, input.Index)
	}
	return list
}

// expand lowers a fused operation's definition, applied to placeholders for its inputs.
func (l *lowering) expand(call *fused.Call, inputs []*graph.Node) []lowered {
	if l.origin == "" {
		l.origin = call.Name()
		defer func() { l.origin = "" }()
	}
	placeholders := make([]*graph.Node, len(inputs))
	for i, input := range inputs {
		placeholders[i] = graph.NewData(input.Type(), nil, nil, nil)
		l.nodes[placeholders[i]] = l.nodes[input]
	}
	outputs := call.Expand(placeholders)
	for _, n := range graph.Walk(outputs, (*graph.Node).Inputs) {
		if l.nodes[n] == nil {
			l.nodes[n] = l.node(n, n.Inputs())
		}
	}
	results := make([]lowered, len(outputs))
	for i, n := range outputs {
		results[i] = l.nodes[n][0]
	}
	return results
}
