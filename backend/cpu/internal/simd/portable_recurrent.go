package simd

import "math"

func logistic(x float32) float32 { return float32(1 / (1 + math.Exp(-float64(x)))) }
func squash(x float32) float32   { return float32(math.Tanh(float64(x))) }

func lstm(input, forget, candidate, output, hidden, memory, before []float32) {
	for i := range input {
		input[i], forget[i], candidate[i], output[i] = logistic(input[i]), logistic(forget[i]), squash(candidate[i]), logistic(output[i])
		memory[i] = forget[i]*before[i] + input[i]*candidate[i]
		hidden[i] = output[i] * squash(memory[i])
	}
}

func lstmGrad(input, forget, candidate, output, dmemory, dhidden, memory, before, dbefore []float32) {
	for i, in := range input {
		f, g, o, squashed := forget[i], candidate[i], output[i], squash(memory[i])
		d := dmemory[i] + dhidden[i]*o*(1-squashed*squashed)
		input[i], forget[i], candidate[i], output[i] = d*g*in*(1-in), d*before[i]*f*(1-f), d*in*(1-g*g), dhidden[i]*squashed*o*(1-o)
		dmemory[i] = d*f + dbefore[i]
	}
}

func gru(reset, update, candidate, hidden, input, recur, before []float32) {
	for i := range reset {
		reset[i], update[i] = logistic(reset[i]), logistic(update[i])
		candidate[i] = squash(input[i] + reset[i]*recur[i])
		hidden[i] = candidate[i] + update[i]*(before[i]-candidate[i])
	}
}

func gruGrad(reset, update, recur, dinput, dhidden, candidate, before []float32) {
	for i, r := range reset {
		z, n := update[i], candidate[i]
		d := dhidden[i] * (1 - z) * (1 - n*n)
		reset[i], update[i], recur[i], dinput[i] = d*recur[i]*r*(1-r), dhidden[i]*(before[i]-n)*z*(1-z), d*r, d
		dhidden[i] *= z
	}
}
