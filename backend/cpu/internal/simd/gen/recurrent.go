package main

// The slopes of the two activations, from their results.
func (r *routine) sigmoidSlope(y value) value { return r.mul(r.sub(r.num(1), y), y) }
func (r *routine) tanhSlope(y value) value    { return r.sub(r.num(1), r.mul(y, y)) }

// activate replaces a slice by f of it.
func (r *routine) activate(name string, f func(value) value) value {
	y := f(r.get(name))
	r.set(name, y)
	return y
}

func recurrent() []*routine {
	return []*routine{
		newRoutine("LSTM", "input forget candidate output hidden memory before", "", func(r *routine) {
			added := r.mul(r.activate("input", r.sigmoid), r.activate("candidate", r.tanh))
			memory := r.fma(r.activate("forget", r.sigmoid), r.get("before"), added)
			r.set("memory", memory)
			r.set("hidden", r.mul(r.activate("output", r.sigmoid), r.tanh(memory)))
		}),
		newRoutine("LSTMGrad", "input forget candidate output dmemory dhidden memory before dbefore", "", func(r *routine) {
			squashed, dhidden, output := r.tanh(r.get("memory")), r.get("dhidden"), r.get("output")
			r.set("output", r.mul(r.mul(dhidden, squashed), r.sigmoidSlope(output)))
			d := r.fma(r.mul(dhidden, output), r.tanhSlope(squashed), r.get("dmemory"))
			input, forget, candidate := r.get("input"), r.get("forget"), r.get("candidate")
			r.set("input", r.mul(r.mul(d, candidate), r.sigmoidSlope(input)))
			r.set("candidate", r.mul(r.mul(d, input), r.tanhSlope(candidate)))
			r.set("forget", r.mul(r.mul(d, r.get("before")), r.sigmoidSlope(forget)))
			r.set("dmemory", r.fma(d, forget, r.get("dbefore")))
		}),
		newRoutine("GRU", "reset update candidate hidden input recur before", "", func(r *routine) {
			candidate := r.tanh(r.fma(r.activate("reset", r.sigmoid), r.get("recur"), r.get("input")))
			r.set("candidate", candidate)
			r.set("hidden", r.fma(r.activate("update", r.sigmoid), r.sub(r.get("before"), candidate), candidate))
		}),
		newRoutine("GRUGrad", "reset update recur dinput dhidden candidate before", "", func(r *routine) {
			reset, update, candidate, dhidden := r.get("reset"), r.get("update"), r.get("candidate"), r.get("dhidden")
			d := r.mul(r.mul(dhidden, r.sub(r.num(1), update)), r.tanhSlope(candidate))
			r.set("dinput", d)
			r.set("reset", r.mul(r.mul(d, r.get("recur")), r.sigmoidSlope(reset)))
			r.set("recur", r.mul(d, reset))
			r.set("update", r.mul(r.mul(dhidden, r.sub(r.get("before"), candidate)), r.sigmoidSlope(update)))
			r.set("dhidden", r.mul(dhidden, update))
		}),
	}
}
