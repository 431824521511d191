package nn

import (
	"slices"

	"github.com/scree-ml/scree/internal/compiler/fused"
	"github.com/scree-ml/scree/tensor"
)

type (
	recurrenceIn      = fused.RecurrenceIn[*tensor.Tensor]
	recurrenceOut     = fused.RecurrenceOut[*tensor.Tensor]
	recurrenceGradIn  = fused.RecurrenceGradIn[*tensor.Tensor]
	recurrenceGradOut = fused.RecurrenceGradOut[*tensor.Tensor]
)

// A state is the parts of one, each [batch, width].
type state = []*tensor.Tensor

func lstmCell(inputs, products *tensor.Tensor, before state) (gates []*tensor.Tensor, after state) {
	sums := inputs.Add(products).Chunk(1, 4)
	input, forget, candidate, output := sums[0].Sigmoid(), sums[1].Sigmoid(), sums[2].Tanh(), sums[3].Sigmoid()
	memory := forget.Mul(before[1]).Add(input.Mul(candidate))
	return []*tensor.Tensor{input, forget, candidate, output}, state{output.Mul(memory.Tanh()), memory}
}

func gruCell(inputs, products *tensor.Tensor, before state) (gates []*tensor.Tensor, after state) {
	in, recur := inputs.Chunk(1, 3), products.Chunk(1, 3)
	reset, update := in[0].Add(recur[0]).Sigmoid(), in[1].Add(recur[1]).Sigmoid()
	candidate := in[2].Add(reset.Mul(recur[2])).Tanh()
	return []*tensor.Tensor{reset, update, recur[2], candidate}, state{candidate.Add(update.Mul(before[0].Sub(candidate)))}
}

// The slopes of the two activations, from their results.
func sigmoidSlope(y *tensor.Tensor) *tensor.Tensor { return y.Neg().Add(1).Mul(y) }
func tanhSlope(y *tensor.Tensor) *tensor.Tensor    { return y.Square().Neg().Add(1) }

// A cell's gradient takes that of the state after it. It gives the gradients of the inputs and of the
// products, and that of the state before, leaving out the way through the products.
func lstmCellGrad(gates []*tensor.Tensor, before, after, grad state) (dinputs, dproducts *tensor.Tensor, dbefore state) {
	input, forget, candidate, output, squashed := gates[0], gates[1], gates[2], gates[3], after[1].Tanh()
	dmemory := grad[1].Add(grad[0].Mul(output).Mul(tanhSlope(squashed)))
	dinputs = tensor.Cat(1,
		dmemory.Mul(candidate).Mul(sigmoidSlope(input)), dmemory.Mul(before[1]).Mul(sigmoidSlope(forget)),
		dmemory.Mul(input).Mul(tanhSlope(candidate)), grad[0].Mul(squashed).Mul(sigmoidSlope(output)))
	return dinputs, dinputs, state{tensor.ZerosLike(grad[0]), dmemory.Mul(forget)}
}

func gruCellGrad(gates []*tensor.Tensor, before, _, grad state) (dinputs, dproducts *tensor.Tensor, dbefore state) {
	reset, update, recur, candidate := gates[0], gates[1], gates[2], gates[3]
	dcandidate := grad[0].Mul(update.Neg().Add(1)).Mul(tanhSlope(candidate))
	dreset, dupdate := dcandidate.Mul(recur).Mul(sigmoidSlope(reset)), grad[0].Mul(before[0].Sub(candidate)).Mul(sigmoidSlope(update))
	return tensor.Cat(1, dreset, dupdate, dcandidate), tensor.Cat(1, dreset, dupdate, dcandidate.Mul(reset)), state{grad[0].Mul(update)}
}

// stateAt returns one of the states, [parts, time, batch, width].
func stateAt(states *tensor.Tensor, time int) (parts state) {
	for part := range states.Dim(0) {
		parts = append(parts, states.Index(0, part).Index(0, time))
	}
	return parts
}

var recurrence = fused.DefineWithBackward(
	func(op fused.Recurrence, in recurrenceIn) recurrenceOut {
		cell := lstmCell
		if op.GRU {
			cell = gruCell
		}
		var gates, opened []*tensor.Tensor
		now, states := stateAt(in.Initial.Unsqueeze(1), 0), []*tensor.Tensor{in.Initial}
		for t := range in.Inputs.Dim(0) {
			products := now[0].MatMul(in.Weight.T())
			if in.Bias != nil {
				products = products.Add(in.Bias)
			}
			opened, now = cell(in.Inputs.Index(0, t), products, now)
			gates, states = append(gates, tensor.Cat(1, opened...)), append(states, tensor.Stack(0, now...))
		}
		return recurrenceOut{States: tensor.Stack(1, states...), Gates: tensor.Stack(0, gates...)}
	},
	func(op fused.Recurrence, in recurrenceIn, out recurrenceOut, dstates *tensor.Tensor) recurrenceIn {
		grads := recurrenceGrad.Apply(fused.RecurrenceGrad(op), recurrenceGradIn{Weight: in.Weight, RecurrenceOut: out, DStates: dstates})
		dproducts := grads.DInputs.Flatten(0, 1)
		if op.GRU {
			dproducts = grads.DProducts.Flatten(0, 1)
		}
		before := out.States.Index(0, 0).Narrow(0, 0, in.Inputs.Dim(0)).Flatten(0, 1)
		return recurrenceIn{Inputs: grads.DInputs, Weight: dproducts.T().MatMul(before), Bias: dproducts.Sum(0), Initial: grads.DInitial}
	})

var recurrenceGrad = fused.Define(func(op fused.RecurrenceGrad, in recurrenceGradIn) recurrenceGradOut {
	cellGrad, time := lstmCellGrad, in.Gates.Dim(0)
	if op.GRU {
		cellGrad = gruCellGrad
	}
	dinputs, dproducts, grad := make([]*tensor.Tensor, time), make([]*tensor.Tensor, time), stateAt(in.DStates, time)
	for t := range slices.Backward(dinputs) {
		dinputs[t], dproducts[t], grad = cellGrad(in.Gates.Index(0, t).Chunk(1, 4), stateAt(in.States, t), stateAt(in.States, t+1), grad)
		grad[0] = grad[0].Add(dproducts[t].MatMul(in.Weight))
		for part, own := range stateAt(in.DStates, t) {
			grad[part] = grad[part].Add(own)
		}
	}
	out := recurrenceGradOut{DInputs: tensor.Stack(0, dinputs...), DProducts: tensor.Full(in.Gates.DType(), 0, 0), DInitial: tensor.Stack(0, grad...)}
	if op.GRU {
		out.DProducts = tensor.Stack(0, dproducts...)
	}
	return out
})
