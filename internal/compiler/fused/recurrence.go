package fused

// Recurrence runs one layer of an LSTM, or of a GRU, over a whole sequence.
type Recurrence struct{ GRU bool }

// RecurrenceIn is the inputs of Recurrence. A state has parts: the hidden vector, and then an LSTM's memory.
type RecurrenceIn[T any] struct {
	Inputs  T // [time, batch, gates·width]: what the layer's input adds to each gate, in PyTorch's order
	Weight  T // [gates·width, width], for the hidden vector
	Bias    T // [gates·width], of that product; only a GRU has it, since an LSTM's can join the inputs
	Initial T // [parts, batch, width]
}

// RecurrenceOut is the states, and what the gradient needs.
type RecurrenceOut[T any] struct {
	States T // [parts, 1+time, batch, width], from the initial one on
	// Gates is [time, batch, 4·width]: an LSTM's input, forget, candidate and output gates; or a GRU's
	// reset and update gates, the hidden vector's share of its candidate, and the candidate.
	Gates T
}

// Name implements [Op].
func (r Recurrence) Name() string {
	if r.GRU {
		return "gru"
	}
	return "lstm"
}

// Signature implements [Op].
func (r Recurrence) Signature(inputs []Input) Signature {
	in := Named[RecurrenceIn[Input]](inputs)
	time, parts, batch, width := in.Inputs.Shape[0], in.Initial.Shape[0], in.Initial.Shape[1], in.Initial.Shape[2]
	gates := overwriting(in.Inputs)
	if r.GRU {
		gates = shaped(in.Inputs, time, batch, 4*width)
	}
	return Signature{Results: List[Result](RecurrenceOut[Result]{States: shaped(in.Inputs, parts, 1+time, batch, width), Gates: gates})}
}

// RecurrenceGrad goes back through the sequence. The weight's gradient is then one product.
type RecurrenceGrad Recurrence

// RecurrenceGradIn is the weight, what Recurrence gave, and the gradient of the states.
type RecurrenceGradIn[T any] struct {
	Weight T
	RecurrenceOut[T]
	DStates T
}

// RecurrenceGradOut is the gradients of the inputs, of the hidden vector's products, and of the
// initial state. An LSTM has no DProducts, which would equal DInputs.
type RecurrenceGradOut[T any] struct{ DInputs, DProducts, DInitial T }

// Name implements [Op].
func (r RecurrenceGrad) Name() string { return Recurrence(r).Name() + "-grad" }

// Signature implements [Op].
func (r RecurrenceGrad) Signature(inputs []Input) Signature {
	in := Named[RecurrenceGradIn[Input]](inputs)
	parts, time, batch, width := in.States.Shape[0], in.Gates.Shape[0], in.States.Shape[2], in.States.Shape[3]
	out := RecurrenceGradOut[Result]{DInputs: overwriting(in.Gates), DProducts: shaped(in.Gates, 0), DInitial: shaped(in.Gates, parts, batch, width)}
	if r.GRU {
		out.DInputs, out.DProducts = shaped(in.Gates, time, batch, 3*width), shaped(in.Gates, time, batch, 3*width)
	}
	return Signature{Results: List[Result](out)}
}
