package embed

import (
	"encoding/binary"
	"hash/fnv"
	"math"

	"github.com/scree-ml/scree/data/examples"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// A text is known by a hash of its tokens.
type text uint64

// textsOf returns the texts of each row: its anchor, its positive and any negative.
func textsOf(batch []examples.Example) (rows [][]text) {
	for _, e := range batch {
		var row []text
		for _, part := range e.Parts {
			sum := fnv.New64a()
			_ = binary.Write(sum, binary.LittleEndian, part.IDs) // a hash cannot fail
			row = append(row, text(sum.Sum64()))
		}
		rows = append(rows, row)
	}
	return rows
}

// A contrast sets the anchors of some rows against all their other texts, the candidates.
type contrast struct {
	rows                [][]text
	anchors, candidates []int // their places among all the vectors
	positives           []int // each anchor's, among the candidates

	answers map[text]map[text]bool // the positives of each anchor, in any row
	copies  map[text][]int         // the places of each text among the candidates
}

func newContrast(rows [][]text) *contrast {
	c := &contrast{rows: rows, answers: make(map[text]map[text]bool), copies: make(map[text][]int)}
	for _, row := range rows {
		first := len(c.anchors) + len(c.candidates)
		c.anchors, c.positives = append(c.anchors, first), append(c.positives, len(c.candidates))
		for i, candidate := range row[1:] {
			c.copies[candidate] = append(c.copies[candidate], len(c.candidates))
			c.candidates = append(c.candidates, first+1+i)
		}
		if c.answers[row[0]] == nil {
			c.answers[row[0]] = make(map[text]bool)
		}
		c.answers[row[0]][row[1]] = true
	}
	return c
}

// sides returns the unit vectors of the anchors and of the candidates.
func (c *contrast) sides(vectors *tensor.Tensor) (anchors, candidates *tensor.Tensor) {
	unit := vectors.Normalize(1)
	return unit.IndexSelect(0, tensor.FromSlice(c.anchors)), unit.IndexSelect(0, tensor.FromSlice(c.candidates))
}

// isRight marks, for some anchors, the candidates that are a positive of that anchor in any row.
func (c *contrast) isRight(first, count int) []bool {
	right := make([]bool, count*len(c.candidates))
	for i, row := range c.rows[first : first+count] {
		for answer := range c.answers[row[0]] {
			for _, place := range c.copies[answer] {
				right[i*len(c.candidates)+place] = true
			}
		}
	}
	return right
}

// loss is the mean cross-entropy of the scaled cosines of some anchors, from the first on.
// A right answer is never an anchor's negative, even if it came with another row.
func (c *contrast) loss(anchors, candidates *tensor.Tensor, first int, scale float64) *tensor.Tensor {
	count := anchors.Dim(0)
	positives, masked := c.positives[first:first+count], c.isRight(first, count)
	for i, positive := range positives {
		masked[i*len(c.candidates)+positive] = false
	}
	cosines := anchors.MatMul(candidates.T()).Mul(scale)
	logits := tensor.Where(tensor.FromSlice(masked, count, len(c.candidates)), -math.MaxFloat32/2, cosines)
	return nn.CrossEntropy(logits, tensor.FromSlice(positives))
}

// maxCosines is how many are held at once, so that memory grows with the rows and not with their square.
const maxCosines = 1 << 20

// inChunks calls use on a few of the anchors at a time.
func (c *contrast) inChunks(use func(first, count int) error) error {
	height := max(maxCosines/len(c.candidates), 1)
	for first := 0; first < len(c.anchors); first += height {
		if err := use(first, min(height, len(c.anchors)-first)); err != nil {
			return err
		}
	}
	return nil
}
