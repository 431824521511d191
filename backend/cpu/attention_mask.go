package cpu

import (
	"bytes"
	"math"
	"slices"

	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/random"
)

// A span is the positions from first up to end.
type span struct{ first, end int }

func (s span) len() int { return s.end - s.first }

func (s span) has(i int) bool { return s.first <= i && i < s.end }

// within returns the part of s that is in bounds, which may be empty.
func (s span) within(bounds span) span {
	first := min(max(s.first, bounds.first), bounds.end)
	return span{first, min(max(s.end, first), bounds.end)}
}

// A sequence is some queries of one batch entry, and the keys that any of them can
// see. Each segment is a sequence, so it is computed exactly as it would be alone.
type sequence struct {
	batch         int
	queries, keys span
	// prefix has the positions of the first keys, if these keys are shared with earlier sequences. They
	// are numbered as if they came just before the queries, so that causality and windows need no other case.
	prefix []int
}

func (a *attention) findSequences() (sequences []sequence) {
	add := func(batch int, queries, keys span) {
		sequences = append(sequences, sequence{batch: batch, queries: queries, keys: a.visible(queries, keys)})
	}
	for batch := range a.in.Q.Shape[0] {
		if !a.in.Depths.Absent() {
			sequences = a.appendBranches(sequences, batch)
			continue
		}
		if a.in.Segments.Absent() {
			add(batch, span{0, a.queries}, span{0, a.keys})
			continue
		}
		segments, first := dense[int64](a.run, a.in.Segments)[batch*a.queries:][:a.queries], 0
		for end := 1; end <= len(segments); end++ {
			if end == len(segments) || segments[end] != segments[first] {
				add(batch, span{first, end}, span{first, end})
				first = end
			}
		}
	}
	return sequences
}

// visible returns the keys of a span that causality and the window let any of the queries see.
func (a *attention) visible(queries, keys span) span {
	reach := keys
	if a.Window > 0 {
		reach = span{queries.first + a.offset - a.Window + 1, queries.end + a.offset + a.Window - 1}
	}
	if a.Causal {
		reach.end = queries.end + a.offset
	}
	return reach.within(keys)
}

// keyTile is the width of the tiles that a mask can have skipped. It is whole panels.
const keyTile = 64

// liveKeys appends the runs of keys, among the keys given, that a block of queries must
// be multiplied with. Each run starts a whole number of panels from keys.first.
func (a *attention) liveKeys(runs []span, head int, queries, keys span) []span {
	reach := a.visible(queries, keys)
	if reach.len() == 0 {
		return runs
	}
	reach.first -= (reach.first - keys.first) % a.precision.Alignment()
	if a.in.Mask.Absent() && a.in.Bias.Absent() {
		return append(runs, reach)
	}
	for first := reach.first - (reach.first-keys.first)%keyTile; first < reach.end; first += keyTile {
		switch tile, last := (span{first, first + keyTile}).within(reach), len(runs)-1; {
		case a.isMasked(head, queries, tile):
		case last >= 0 && runs[last].end == tile.first:
			runs[last].end = tile.end
		default:
			runs = append(runs, tile)
		}
	}
	return runs
}

// isMasked reports whether the mask, or a bias of -Inf, hides a whole tile.
func (a *attention) isMasked(head int, queries, keys span) bool {
	var allowed [keyTile]uint8
	var bias [keyTile]float32
	for query := queries.first; query < queries.end; query++ {
		if !a.in.Mask.Absent() && bytes.IndexByte(scoreRow(a, &a.in.Mask, allowed[:], head, query, keys), 1) < 0 {
			continue
		}
		if a.in.Bias.Absent() || slices.ContainsFunc(scoreRow(a, &a.in.Bias, bias[:], head, query, keys), func(b float32) bool { return b != negativeInf }) {
			return false
		}
	}
	return true
}

// scoreRow returns a query's elements of the mask or the bias, in spare if they
// are not contiguous. Heads count across the batch.
func scoreRow[T any](a *attention, o *operand, spare []T, head, query int, keys span) []T {
	start := o.Offset + head/a.heads*o.Strides[0] + head%a.heads*o.Strides[1] + query*o.Strides[2] + keys.first*o.Strides[3]
	memory := dtype.View[T](a.memory(o.Slot))
	if o.Strides[3] == 1 {
		return memory[start:][:keys.len()]
	}
	strided(spare[:keys.len()], memory, start, o.Strides[3])
	return spare[:keys.len()]
}

var (
	negativeInf  = float32(math.Inf(-1))
	negativeInfs = slices.Repeat([]float32{negativeInf}, 16)
)

// adjustScores prepares a query's dot products with a run of keys for the softmax.
// It caps, biases and masks the scores that the query can see, and clears the rest. It
// returns the former, padded with -Inf to whole vectors, which are faster than a
// partial one; and their keys. With a soft cap, tanhs gets each one's tanh.
func (a *attention) adjustScores(dots, tanhs, spare []float32, head, query int, run span) ([]float32, span) {
	k, keys := a.simd, a.visible(span{query, query + 1}, run)
	clear(dots[:keys.first-run.first])
	dots = dots[keys.first-run.first:]
	padded := min((keys.len()+15)&^15, len(dots))
	copy(dots[keys.len():padded], negativeInfs)
	clear(dots[padded:])
	scores := dots[:keys.len()]
	if len(scores) == 0 {
		return nil, keys
	}
	switch {
	case a.SoftCap > 0:
		tanhs = tanhs[:len(scores)]
		k.Affine(tanhs, scores, float32(a.Scale/a.SoftCap), 0)
		k.Tanh(tanhs, tanhs)
		k.Affine(scores, tanhs, float32(a.SoftCap), 0)
	case a.hasBias():
		k.Affine(scores, scores, float32(a.Scale), 0)
	}
	if !a.in.Bias.Absent() {
		k.Add(scores, scores, scoreRow(a, &a.in.Bias, spare, head, query, keys))
	}
	if !a.in.Distances.Absent() {
		width := lastAxis(a.in.Distances)
		biases := a.floats(a.in.Distances)[head%a.heads*width:][:width]
		before, near, after, column := a.byDistance(scores, query, keys)
		k.Affine(before, before, 1, biases[0])
		k.Add(near, near, biases[column:])
		k.Affine(after, after, 1, biases[width-1])
	}
	if !a.in.Mask.Absent() {
		for i, allowed := range scoreRow(a, &a.in.Mask, dtype.Bytes(spare), head, query, keys) {
			if allowed == 0 {
				scores[i] = negativeInf
			}
		}
	}
	return dots[:padded], keys
}

// byDistance cuts a query's row for some keys where the table of distances begins and ends, and returns the column that near starts at.
func (a *attention) byDistance(row []float32, query int, keys span) (before, near, after []float32, column int) {
	width := lastAxis(a.in.Distances)
	first := query + a.offset - width/2
	within := span{first, first + width}.within(keys)
	from, to := within.first-keys.first, within.end-keys.first
	return row[:from], row[from:to], row[to:], min(max(within.first-first, 0), width)
}

// dropoutFactors fills dst with what dropout multiplies a query's weights for some keys by.
func (a *attention) dropoutFactors(dst []float32, head, query int, keys span) []float32 {
	row, p, dropoutScale := (head*a.queries+query)*a.keys, float32(a.Dropout), math.Float32bits(float32(1/(1-a.Dropout)))
	dst = dst[:keys.len()]
	factor := func(key int) float32 {
		dropped := int32(math.Float32bits(random.Float32(a.seed, row+key)-p)) >> 31
		return math.Float32frombits(dropoutScale &^ uint32(dropped))
	}
	shared := a.sharedKeys(head/a.heads, query, keys)
	for i, key := range shared {
		dst[i] = factor(key)
	}
	for i := len(shared); i < len(dst); i++ {
		dst[i] = factor(keys.first + i)
	}
	return dst
}
