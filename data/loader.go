// Package data provides datasets, and a loader that batches them. Below it, table reads files,
// tokenizer, chat and image prepare what they hold, and examples makes datasets of them.
package data

import (
	"errors"
	"iter"
	"math/bits"
	"math/rand/v2"

	"github.com/scree-ml/scree/dist"
	"github.com/scree-ml/scree/internal/compiler/random"
	"github.com/scree-ml/scree/internal/host/parallel"
)

// A Dataset is a numbered set of examples. A loader calls At from a goroutine of
// its own.
type Dataset[T any] interface {
	Len() int
	At(i int) (T, error)
}

// A Slice is a dataset in memory.
type Slice[T any] []T

// Len returns the number of examples.
func (s Slice[T]) Len() int { return len(s) }

// At returns example i.
func (s Slice[T]) At(i int) (T, error) { return s[i], nil }

// A Loader draws batches from a dataset, one pass (an epoch) after another, and
// reads each batch while the one before is in use.
type Loader[T any] struct {
	Dataset   Dataset[T]
	BatchSize int
	// Shuffle gives each epoch an order of its own, which Seed determines.
	Shuffle bool
	Seed    uint64
	// Position counts the examples handed out so far. A loader that is given it
	// goes on exactly where this one stopped.
	Position int
	// Processes, if not nil, each get BatchSize examples of every batch, in the
	// order of their ranks. Position then counts the examples of all.
	Processes *dist.Group
	// Transform, if not nil, is called on all the examples of a batch at once, for slow work such as decoding images.
	// Its random numbers depend only on Seed and on the example's place among all that are handed out.
	Transform func(example T, random *rand.Rand) (T, error)
}

// Epoch yields the rest of the current epoch. Its last batch may be short. Processes
// share that evenly, and all get as many batches, for which the last may be a little long.
func (l *Loader[T]) Epoch() iter.Seq2[[]T, error] { return l.batches(pace{}) }

// Forever yields full batches without end, running on from one epoch into the next.
func (l *Loader[T]) Forever() iter.Seq2[[]T, error] { return l.batches(pace{forever: true}) }

// Epochs yields one epoch after another without end, each of which takes every example once. Each is
// a whole number of updates of that many batches, so its last batches may be short, or empty.
func (l *Loader[T]) Epochs(batchesPerUpdate int) iter.Seq2[[]T, error] {
	return l.batches(pace{forever: true, perUpdate: max(batchesPerUpdate, 1)})
}

// A pace says what a loader does at the end of an epoch.
type pace struct {
	forever   bool
	perUpdate int // if not 0, no update has batches of two epochs
}

type loaded[T any] struct {
	batch    []T
	position int // after it
	err      error
}

func (l *Loader[T]) batches(p pace) iter.Seq2[[]T, error] {
	return func(yield func([]T, error) bool) {
		if l.Dataset == nil || l.Dataset.Len() == 0 || l.BatchSize <= 0 || l.Position < 0 {
			yield(nil, errors.New("a loader needs examples, a positive batch size and a position that is not negative"))
			return
		}
		if !p.forever && l.Dataset.Len() < l.Processes.Size() {
			yield(nil, errors.New("there are fewer examples than processes"))
			return
		}
		ready, stop := make(chan loaded[T]), make(chan struct{})
		go prefetch(*l, p, ready, stop)
		defer func() {
			close(stop)
			for range ready { // waits until the dataset is left alone
			}
		}()
		for next := range ready {
			if next.err != nil {
				yield(nil, next.err)
				return
			}
			l.Position = next.position
			if (len(next.batch) > 0 || p.forever) && !yield(next.batch, nil) {
				return
			}
		}
	}
}

func prefetch[T any](l Loader[T], p pace, ready chan<- loaded[T], stop <-chan struct{}) {
	defer close(ready)
	size := l.Dataset.Len()
	for more, count := true, 0; more; count++ {
		first, end := l.Position+l.Processes.Rank()*l.BatchSize, l.Position+l.Processes.Size()*l.BatchSize
		switch epochEnd := (l.Position/size + 1) * size; {
		case p.perUpdate > 0 && count%p.perUpdate > 0 && l.Position%size == 0:
			end = l.Position
		case end >= epochEnd && (!p.forever || p.perUpdate > 0):
			end, more = epochEnd, p.forever
		}
		last := min(first+l.BatchSize, end)
		if count, epochEnd := l.Processes.Size(), (l.Position/size+1)*size; !p.forever && epochEnd-end < count {
			end, more = epochEnd, false
			share := func(rank int) int { return l.Position + ((end-l.Position)*rank+count-1)/count }
			first, last = share(l.Processes.Rank()), share(l.Processes.Rank()+1)
		}
		next := loaded[T]{position: end}
		for at := first; at < last && next.err == nil; at++ {
			i := at % size
			if l.Shuffle {
				i = shuffled(i, size, random.Bits(random.Bits(l.Seed, 0), at/size))
			}
			example, err := l.Dataset.At(i)
			next.batch, next.err = append(next.batch, example), err
		}
		if l.Transform != nil && next.err == nil {
			next.err = l.transform(next.batch, first)
		}
		l.Position, more = end, more && next.err == nil
		select {
		case ready <- next:
		case <-stop:
			return
		}
	}
}

func (l *Loader[T]) transform(batch []T, first int) error {
	return parallel.Each(len(batch), func(i int) (err error) {
		batch[i], err = l.Transform(batch[i], rand.New(rand.NewPCG(random.Bits(l.Seed, 1), random.Bits(l.Seed, 2+first+i))))
		return err
	})
}

// shuffled returns where i goes in the permutation of [0, size) that key names.
// It needs no table: a Feistel network permutes a power of two, and is applied
// again until the result is in range.
func shuffled(i, size int, key uint64) int {
	const rounds = 8
	half := max((bits.Len(uint(size))+1)/2, 3)
	mask := 1<<half - 1
	for {
		left, right := i>>half, i&mask
		for round := range rounds {
			left, right = right, left^int(random.Bits(key, right*rounds+round))&mask
		}
		i = left<<half | right
		if i < size {
			return i
		}
	}
}
