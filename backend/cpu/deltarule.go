package cpu

import (
	"cmp"
	"math"
	"slices"

	"github.com/scree-ml/scree/backend/cpu/internal/gemm"
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/internal/compiler/fused"
)

// deltaChunk is the most positions whose updates are solved for at once. Package nn has the maths.
const deltaChunk = 32

// A chunk is consecutive positions of one sequence, which go on from the state after an earlier chunk of their tree.
type chunk struct {
	span
	parent int // or -1
}

// A chunkTree is a sequence, and the sequences that share a beginning with it.
type chunkTree struct {
	row    int
	chunks []chunk
}

// chunkTrees ends a chunk wherever a branch starts from, so that each chunk needs only a state that has been kept.
func chunkTrees(parents [][]int) (trees []chunkTree) {
	for row, parents := range parents {
		forks, chunkOf := make([]bool, len(parents)), make([]int, len(parents))
		for i, parent := range parents {
			if parent >= 0 && parent != i-1 {
				forks[parent] = true
			}
		}
		for i, parent := range parents {
			if parent < 0 {
				trees = append(trees, chunkTree{row, []chunk{{span{i, i}, -1}}})
			}
			t := &trees[len(trees)-1]
			if parent >= 0 && (parent != i-1 || forks[parent] || t.chunks[len(t.chunks)-1].len() == deltaChunk) {
				t.chunks = append(t.chunks, chunk{span{i, i}, chunkOf[parent]})
			}
			chunkOf[i] = len(t.chunks) - 1
			t.chunks[chunkOf[i]].end++
		}
	}
	slices.SortStableFunc(trees, func(a, b chunkTree) int { return cmp.Compare(len(b.chunks), len(a.chunks)) })
	return trees
}

// A deltaTask takes the heads that share their keys through one tree.
type deltaTask struct {
	*run
	w  *pool.Worker
	in *fused.DeltaRuleIn[operand]
	chunkTree
	keyHead, head   int
	keyWidth, width int

	scratch scratchArea // what is left for one chunk
	packed  []float32
	states  []float32 // after each chunk, and before the first
}

// eachDeltaTask gives each task room for that many sets of states.
func eachDeltaTask(r *run, in *fused.DeltaRuleIn[operand], sets int, do func(t *deltaTask)) {
	trees, keyHeads := chunkTrees(parentsOf(r, in.Sequences, in.V.Shape[0], in.V.Shape[1])), in.K.Shape[2]
	r.For(len(trees)*keyHeads, func(w *pool.Worker, i int) {
		t := &deltaTask{run: r, w: w, in: in, chunkTree: trees[i/keyHeads], keyHead: i % keyHeads, keyWidth: in.K.Shape[3], width: in.V.Shape[3]}
		const matrices = 16 // that a chunk needs at most
		widest := max(t.keyWidth, t.width, deltaChunk)
		packedSize, statesSize := r.float32s().SmallSize(widest, widest), sets*(len(t.chunks)+1)*t.keyWidth*t.width
		t.scratch = newScratchArea(w, packedSize, statesSize, matrices*(deltaChunk*widest+16))
		t.packed, t.states = t.scratch.take(packedSize), t.scratch.take(statesSize)
		group := in.V.Shape[2] / keyHeads
		for t.head = t.keyHead * group; t.head < (t.keyHead+1)*group; t.head++ {
			do(t)
		}
	})
}

// state returns the one after a chunk, or before the first for -1, from one of the sets.
func (t *deltaTask) state(set, chunk int) gemm.Matrix {
	size := t.keyWidth * t.width
	return gemm.Dense(t.states[(set*(len(t.chunks)+1)+chunk+1)*size:][:size], t.keyWidth, t.width)
}

// stored returns the head's part of an operand that holds states.
func (t *deltaTask) stored(o operand) []float32 {
	size := t.keyWidth * t.width
	return t.floats(o)[(t.row*t.in.V.Shape[2]+t.head)*size:][:size]
}

// rows returns some positions of one head of an operand, which has a vector or a number for each.
func (t *deltaTask) rows(o operand, head int, positions span) gemm.Matrix {
	m := floatMemory(t.run, &o)
	m.Offset += t.row*o.Strides[0] + positions.first*o.Strides[1] + head*o.Strides[2]
	if m.Rows, m.Cols, m.RowStride = positions.len(), 1, o.Strides[1]; len(o.Shape) == 4 {
		m.Cols = o.Shape[3]
	}
	return m
}

func (t *deltaTask) matrix(rows, cols int) gemm.Matrix {
	return gemm.Dense(t.scratch.take(rows*cols), rows, cols)
}

// addProduct adds left·right to out.
func (t *deltaTask) addProduct(out, left, right gemm.Matrix) {
	t.float32s().PackSmall(t.w, t.packed, right).Multiply(t.w, out, left, true)
}

func (t *deltaTask) product(left, right gemm.Matrix) gemm.Matrix {
	out := t.matrix(left.Rows, right.Cols)
	t.float32s().PackSmall(t.w, t.packed, right).Multiply(t.w, out, left, false)
	return out
}

// scaleRows sets each row of dst to that of m times its factor, and returns dst.
func (t *deltaTask) scaleRows(dst, m gemm.Matrix, factors []float32) gemm.Matrix {
	for i, factor := range factors[:m.Rows] {
		t.simd.Affine(dst.Row(i), m.Row(i), factor, 0)
	}
	return dst
}

// A solvedChunk is what both passes make of a chunk and the state before it.
type solvedChunk struct {
	q, k, beta, before gemm.Matrix
	decay              gemm.Matrix // from each position to each later one, and 0 to earlier ones
	fromStart, toEnd   []float32   // the decays since the state before, and until the state after
	overlaps           gemm.Matrix // K·Kᵀ∘decay
	errors, updates    gemm.Matrix // what the state misses of each value, and β times that
}

func (t *deltaTask) solve(c chunk) (s solvedChunk) {
	k, n := t.simd, c.len()
	s.q, s.k, s.before = t.rows(t.in.Q, t.keyHead, c.span), t.rows(t.in.K, t.keyHead, c.span), t.state(0, c.parent)
	s.beta, s.decay, s.fromStart = t.rows(t.in.Beta, t.head, c.span), t.matrix(n, n), t.scratch.take(n)
	logDecay, values := t.rows(t.in.LogDecay, t.head, c.span), t.rows(t.in.V, t.head, c.span)
	var sums [deltaChunk]float64 // in float32, their differences would lose digits
	for i, sum := 0, 0.0; i < n; i++ {
		sum += float64(logDecay.Row(i)[0])
		sums[i], s.fromStart[i] = sum, float32(sum)
		for j, row := 0, s.decay.Row(i); j < n; j++ {
			if row[j] = negativeInf; j <= i {
				row[j] = float32(sum - sums[j])
			}
		}
	}
	k.ExpSum(s.decay.Data, s.decay.Data, 0, 1, 1)
	k.ExpSum(s.fromStart, s.fromStart, 0, 1, 1)
	s.toEnd, s.overlaps = s.decay.Row(n-1), t.product(s.k, s.k.T())
	k.Mul(s.overlaps.Data, s.overlaps.Data, s.decay.Data)

	s.errors, s.updates = t.product(s.k, s.before), t.matrix(n, t.width)
	for i := range n {
		miss, update := s.errors.Row(i), s.updates.Row(i)
		gemm.SumWeightedRows(k, update, s.overlaps.Row(i), s.updates.Part(0, 0, i, t.width), nil)
		k.AddScaled(update, miss, s.fromStart[i])
		k.Sub(miss, values.Row(i), update)
		k.Affine(update, miss, s.beta.Row(i)[0], 0)
	}
	return s
}

// scores returns Q·Kᵀ∘decay.
func (t *deltaTask) scores(s *solvedChunk) gemm.Matrix {
	scores := t.product(s.q, s.k.T())
	t.simd.Mul(scores.Data, scores.Data, s.decay.Data)
	return scores
}

// forward computes the state after each chunk and, unless y is nil, the results.
func (t *deltaTask) forward(y *operand) {
	if initial := t.state(0, -1).Data; t.in.Initial.Absent() {
		clear(initial)
	} else {
		copy(initial, t.stored(t.in.Initial))
	}
	room := t.scratch
	for i, c := range t.chunks {
		s, after := t.solve(c), t.state(0, i)
		if y != nil {
			t.addProduct(t.scaleRows(t.rows(*y, t.head, c.span), t.product(s.q, s.before), s.fromStart), t.scores(&s), s.updates)
		}
		t.simd.Affine(after.Data, s.before.Data, s.fromStart[c.len()-1], 0)
		t.addProduct(after, s.k.T(), t.scaleRows(s.updates, s.updates, s.toEnd))
		t.scratch = room
	}
}

// step is the recurrent form, for generation. It takes one position from a stored state, which final may overwrite.
func (t *deltaTask) step(y, final operand) {
	k, position, room := t.simd, span{0, 1}, t.scratch
	at := func(o operand, head int) []float32 {
		m := t.rows(o, head, position)
		return m.Row(0)
	}
	before, after := gemm.Dense(t.stored(t.in.Initial), t.keyWidth, t.width), gemm.Dense(t.stored(final), t.keyWidth, t.width)
	key, update := at(t.in.K, t.keyHead), t.scratch.take(t.width)
	k.Affine(after.Data, before.Data, float32(math.Exp(float64(at(t.in.LogDecay, t.head)[0]))), 0)
	gemm.SumWeightedRows(k, update, key, after, nil)
	k.Sub(update, at(t.in.V, t.head), update)
	for i, beta := 0, at(t.in.Beta, t.head)[0]; i < len(key); i++ {
		k.AddScaled(after.Row(i), update, beta*key[i])
	}
	gemm.SumWeightedRows(k, at(y, t.head), at(t.in.Q, t.keyHead), after, nil)
	t.scratch = room
}

func deltaRule(r *run, _ fused.DeltaRule, in fused.DeltaRuleIn[operand], out fused.DeltaRuleOut[operand]) {
	length := in.V.Shape[1]
	eachDeltaTask(r, &in, 1, func(t *deltaTask) {
		if length == 1 && !in.Initial.Absent() && !out.Final.Absent() {
			t.step(out.Y, out.Final)
			return
		}
		t.forward(&out.Y)
		if last := len(t.chunks) - 1; t.chunks[last].end == length && !out.Final.Absent() {
			copy(t.stored(out.Final), t.state(0, last).Data)
		}
	})
}
