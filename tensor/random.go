package tensor

import (
	"math"
	"sync/atomic"

	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/layout"
	"github.com/scree-ml/scree/internal/compiler/random"
	"github.com/scree-ml/scree/internal/fault"
)

// An RNG makes random tensors. What it draws depends only on its seed and on
// how many draws came before, not on the device, the threads or when the tensor
// is evaluated. It is safe for concurrent use.
//
// The zero RNG has seed 0. A nil *RNG stands for the one that [Seed] seeds.
type RNG struct {
	seed, draws atomic.Uint64
	part        atomic.Int64
}

var sharedRNG RNG

// Seed restarts the generator that a nil *RNG stands for, which initializers and
// dropout use. A program starts as if it had called Seed(0).
func Seed(seed uint64) { sharedRNG.SetState(seed, 0) }

// SharedRNG returns the generator that [Seed] seeds.
func SharedRNG() *RNG { return &sharedRNG }

// NewRNG returns a generator of its own.
func NewRNG(seed uint64) *RNG {
	r := new(RNG)
	r.SetState(seed, 0)
	return r
}

func (r *RNG) orShared() *RNG {
	if r == nil {
		return &sharedRNG
	}
	return r
}

// State returns all that is needed to continue from here.
func (r *RNG) State() (seed, draws uint64) {
	return r.orShared().seed.Load(), r.orShared().draws.Load()
}

// SetState continues from what State returned.
func (r *RNG) SetState(seed, draws uint64) {
	r.orShared().seed.Store(seed)
	r.orShared().draws.Store(draws)
}

// SetPart makes each draw that part, counted from 0, of a draw that is longer along
// the first axis. Processes that share a batch in the order of their ranks then
// drop out what one process would from the whole batch.
func (r *RNG) SetPart(part int) { r.orShared().part.Store(int64(part)) }

// nextKey names a new stream of random bits, for a tensor of that shape.
func (r *RNG) nextKey(shape []int) *Tensor {
	r = r.orShared()
	key := random.Bits(random.Bits(r.seed.Load(), 0), int(r.draws.Add(1)))
	return apply(graph.Key, nil, Scalar(int64(random.Skip(key, int(r.part.Load())*layout.Size(shape)))))
}

func (r *RNG) uniform(u opCheck, d DType, shape ...int) *Tensor {
	shape = u.checkShape(shape)
	return uniform(r.nextKey(shape), d, shape)
}

func uniform(key *Tensor, d DType, shape []int) *Tensor {
	return (*Tensor)(graph.New(graph.Uniform, d, shape, nil, key.node()))
}

// Uniform returns Float32 numbers that are uniform in [0, 1).
func (r *RNG) Uniform(shape ...int) *Tensor {
	return r.uniform(checkOperands("uniform"), Float32, shape...)
}

// UniformLike is Uniform with the shape, float type and device of t.
func (r *RNG) UniformLike(t *Tensor) *Tensor {
	t.needFloat("uniform")
	if !dtype.IsHalf(t.DType()) {
		return uniform(r.nextKey(t.shape()).onDeviceOf(t), t.DType(), t.shape())
	}
	// Rounding to nearest could give 1.
	levels := 1 << dtype.Digits(t.DType())
	return r.UniformLike(t.FullPrecision()).Mul(levels).Floor().Div(levels).CastLike(t)
}

// Normal returns Float32 numbers from the standard normal distribution.
func (r *RNG) Normal(shape ...int) *Tensor {
	return r.NormalLike(Zeros(checkOperands("normal").checkShape(shape)...))
}

// NormalLike is Normal with the shape, float type and device of t.
func (r *RNG) NormalLike(t *Tensor) *Tensor {
	t.needFloat("normal")
	return t.precisely(func(x *Tensor) *Tensor { // Box and Muller's transform
		radius := r.UniformLike(x).Neg().Add(1).Log().Mul(-2).Sqrt()
		return radius.Mul(r.UniformLike(x).Mul(2 * math.Pi).Cos())
	})
}

// Bernoulli returns a Bool tensor whose elements are true with probability p,
// which is broadcast to the shape.
func (r *RNG) Bernoulli(p Operand, shape ...int) *Tensor {
	probability := tensorOf("bernoulli", p).expand("bernoulli", checkOperands("bernoulli").checkShape(shape))
	return r.Uniform(shape...).Less(probability)
}

// Integers returns Int64 numbers that are uniform in [lo, hi). It panics unless
// that holds between 1 and 2³² values.
func (r *RNG) Integers(lo, hi int64, shape ...int) *Tensor {
	u := checkOperands("integers")
	if hi <= lo || uint64(hi)-uint64(lo) > 1<<32 {
		u.fail("[%d, %d) must hold between 1 and 2³² values", lo, hi)
	}
	return r.uniform(u, Float64, shape...).Mul(hi - lo).Cast(Int64).Add(lo)
}

// Permutation returns 0, 1, …, n-1 in a random order, as Int64.
func (r *RNG) Permutation(n int) *Tensor {
	return r.uniform(checkOperands("permutation"), Int64, n).ArgSort(0, Ascending)
}

// Multinomial draws count Int64 indices along the last axis of weights, each with a probability in
// proportion to its weight. Without replacement, a row's draws differ. Evaluating fails unless the
// weights are finite and not negative, with enough of them above 0.
func (r *RNG) Multinomial(weights *Tensor, count int, replacement bool) *Tensor {
	u := checkOperands("multinomial", weights)
	last := u.axisOf(-1, weights.Rank())
	if n := weights.Dim(last); count < 1 || n == 0 || count > n && !replacement {
		u.fail("cannot draw %d of %d", count, n)
	}
	w, needed := weights.Detach().Cast(Float64), 1
	var drawn *Tensor
	if replacement {
		sums := w.CumSum(last)
		total := sums.Narrow(last, -1, 1)
		points := r.UniformLike(total.Broadcast(layout.With(w.shape(), last, count)...)).Mul(total)
		drawn = sums.Unsqueeze(last).LessEqual(points.Unsqueeze(-1)).Sum(-1)
	} else { // a race of exponential clocks, each with its weight as its rate
		needed = count
		_, drawn = w.Div(r.UniformLike(w).Neg().Log1p().Neg().Maximum(1e-300)).TopK(last, count)
	}
	sound := w.GreaterEqual(0).And(w.IsInf().Not()).All().And(w.Greater(0).Sum(last).GreaterEqual(needed).All())
	return drawn.Add(Full(Int64, 0, 1).IndexSelect(0, Where(sound, 0, int64(fault.BadWeightsIndex))))
}

// Dropout zeroes each element of t with probability p, and divides the others by
// 1-p. It panics unless p is in [0, 1].
func (t *Tensor) Dropout(p float64, r *RNG) *Tensor {
	t.needFloat("dropout")
	switch {
	case !(p >= 0 && p <= 1):
		checkOperands("dropout", t).fail("probability %v is not in [0, 1]", p)
	case p == 0:
		return t
	case p == 1:
		return t.Mul(0)
	}
	return t.dropWith(r.nextKey(t.shape()), p)
}

func (t *Tensor) dropWith(key *Tensor, p float64) *Tensor {
	return Where(uniform(key, Float32, t.shape()).Less(p), 0, t.Mul(1/(1-p)))
}
