package generate

import (
	"context"
	"math/bits"
	"slices"

	"github.com/scree-ml/scree/internal/decoding"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/tensor"
)

// A batch is some rows and their cache.
type batch struct {
	model  models.Model
	rows   []*row
	logits [][]float32 // of each row's next token

	cache    *decoding.Cache
	capacity int
	held     [][]int32 // the text that the cache holds of each row
	step     func(tokens []int32) (*tensor.Tensor, error)
}

// replaceRows keeps the cache if the one new row goes on from it.
func (b *batch) replaceRows(rows []*row) {
	b.rows = rows
	if b.cache == nil {
		return
	}
	held, text := b.held[0], rows[0].text
	if len(held) >= len(text) || !slices.Equal(held, text[:len(held)]) {
		b.cache = nil
	}
}

// advance computes the logits that follow each running row's text.
func (b *batch) advance(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	var running []int
	usable, overflows := b.cache != nil && b.cache.IsComplete(), false
	for i, r := range b.rows {
		if !r.ended {
			running = append(running, i)
			usable = usable && b.canExtend(i)
		} else if usable { // an ended row's positions count on until it leaves
			overflows = overflows || b.cache.RowLen(i) >= b.model.Info().Positions
		}
	}
	switch {
	case !usable:
		return b.prefill(ctx, running)
	case len(b.rows) == 1 && len(b.rows[0].context()) > len(b.held[0])+1: // the next turn of a chat
		logits, err := b.feed(ctx, b.cache, b.rows[0].context()[len(b.held[0]):])
		b.logits, b.held[0] = [][]float32{logits}, b.rows[0].context()
		return err
	case 2*len(running) <= len(b.rows) || overflows: // each number of rows has its own plans, so rows leave in groups
		if err := b.shrink(running); err != nil {
			return err
		}
	}
	return b.decode()
}

// canExtend reports whether what the cache holds of a row is still the start of its context.
func (b *batch) canExtend(i int) bool {
	held, length, recache := len(b.held[i]), len(b.rows[i].context()), b.model.Info().Recache
	return held < length && b.cache.Len()+length-held <= b.capacity && (held > recache || length <= recache)
}

// prefill reads the context of each running row from its start, alone, and joins the caches.
// So no layer ever sees padding, and a row's result depends on no other.
func (b *batch) prefill(ctx context.Context, running []int) error {
	b.rows, b.cache = pick(b.rows, running), nil
	b.logits, b.held, b.capacity = nil, nil, capacityFor(b.rows, b.model.Info())
	var caches []decoding.Row
	for _, r := range b.rows {
		text := r.context()
		twin := slices.IndexFunc(b.held, func(other []int32) bool { return slices.Equal(other, text) })
		b.held = append(b.held, text)
		if twin >= 0 {
			caches, b.logits = append(caches, caches[twin]), append(b.logits, slices.Clone(b.logits[twin]))
			continue
		}
		cache := decoding.New(b.capacity)
		if len(b.rows) > 1 { // it is only copied from
			cache = decoding.New(min(1<<bits.Len(uint(max(len(text), 255))), b.capacity))
		}
		logits, err := b.feed(ctx, cache, text)
		if err != nil {
			return err
		}
		caches, b.logits = append(caches, decoding.Row{Cache: cache}), append(b.logits, logits)
	}
	if len(caches) == 1 {
		b.use(caches[0].Cache)
		return nil
	}
	joined, err := decoding.Join(b.capacity, caches)
	if err == nil {
		b.use(joined)
	}
	return err
}

func pick[T any](all []T, indices []int) (picked []T) {
	for _, i := range indices {
		picked = append(picked, all[i])
	}
	return picked
}

func (b *batch) use(cache *decoding.Cache) {
	b.cache, b.step = cache, cache.Stepper(func(ids *tensor.Tensor) *tensor.Tensor { return b.lastLogits(ids, cache) })
}

func (b *batch) shrink(running []int) error {
	fork, err := b.cache.Fork(running...)
	if err == nil {
		b.rows, b.held = pick(b.rows, running), pick(b.held, running)
		b.use(fork)
	}
	return err
}

func (b *batch) lastLogits(ids *tensor.Tensor, cache *decoding.Cache) *tensor.Tensor {
	return b.model.Head().Forward(b.model.Forward(models.Inputs{IDs: ids, Cache: asInputs(cache)}).Hidden.Index(1, -1))
}

// feed passes more of one row's text into its cache, and returns the logits after that. It takes
// chunks whose lengths are powers of two, so that a few plans serve prompts of every length.
func (b *batch) feed(ctx context.Context, cache *decoding.Cache, text []int32) ([]float32, error) {
	const maxChunk = 256
	cache.Expect(len(text))
	for rest := text; ctx.Err() == nil; {
		n := min(1<<(bits.Len(uint(len(rest)))-1), maxChunk)
		logits := b.lastLogits(tensor.FromSlice(rest[:n], 1, n), cache)
		rest = rest[n:]
		var wanted []*tensor.Tensor
		switch {
		case !cache.IsComplete(): // the model needs the whole text at once
			return tensor.ToSlice[float32](b.lastLogits(tensor.FromSlice(text, 1, len(text)), nil))
		case len(rest) == 0:
			wanted = append(wanted, logits)
		}
		if err := cache.Commit(wanted...); err != nil {
			return nil, err
		}
		if len(rest) == 0 {
			return tensor.ToSlice[float32](logits)
		}
	}
	return nil, ctx.Err()
}

// decode feeds each row its last token. A row that has ended, and has not left yet, gets any.
func (b *batch) decode() error {
	tokens := make([]int32, len(b.rows))
	for i, r := range b.rows {
		if !r.ended {
			tokens[i], b.held[i] = r.text[len(r.text)-1], r.context()
		}
	}
	logits, err := b.step(tokens)
	if err != nil {
		return err
	}
	all, err := tensor.ToSlice[float32](logits)
	b.logits = slices.Collect(slices.Chunk(all, max(len(all)/len(b.rows), 1)))
	return err
}
