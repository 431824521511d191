package tokenizer

import (
	"container/heap"
	"slices"
)

// merges says what each pair of ids joins into.
type merges map[uint64]rule

type rule struct{ rank, joined int32 }

func pairOf(first, second int32) uint64 { return uint64(first)<<32 | uint64(second) }

// A queue holds pairs of a rule's rank and the place at which it applied. The lowest
// rank comes first and, of equals, the leftmost: in "aaa" it is the first two that join.
type queue []uint64

func (q *queue) Len() int           { return len(*q) }
func (q *queue) Less(i, j int) bool { return (*q)[i] < (*q)[j] }
func (q *queue) Swap(i, j int)      { (*q)[i], (*q)[j] = (*q)[j], (*q)[i] }

// Push and Pop pass no value, which would be allocated.
func (q *queue) Push(any) {}

func (q *queue) Pop() any {
	*q = (*q)[:len(*q)-1]
	return nil
}

// apply joins pairs until none is left, in O(n log n) for a word of any length.
func (m merges) apply(tokens []Token) []Token {
	if len(m) == 0 || len(tokens) < 2 {
		return tokens
	}
	count := int32(len(tokens))
	links, pending := make([]struct{ previous, next int32 }, count), make(queue, 0, count)
	ruleAt := func(at int32) (r rule, ok bool) {
		if at >= 0 && tokens[at].ID != none && links[at].next < count {
			r, ok = m[pairOf(tokens[at].ID, tokens[links[at].next].ID)]
		}
		return r, ok
	}
	consider := func(at int32) {
		if r, ok := ruleAt(at); ok {
			pending = append(pending, pairOf(r.rank, at))
			heap.Push(&pending, nil)
		}
	}
	for at := range count {
		links[at].previous, links[at].next = at-1, at+1
		consider(at)
	}
	for len(pending) > 0 {
		rank, at := int32(pending[0]>>32), int32(pending[0])
		heap.Pop(&pending)
		r, ok := ruleAt(at)
		if !ok || r.rank != rank {
			continue // one of the pair has joined something else since
		}
		right := links[at].next
		tokens[at].ID, tokens[at].End, tokens[right].ID = r.joined, tokens[right].End, none
		links[at].next = links[right].next
		if links[at].next < count {
			links[links[at].next].previous = at
		}
		consider(links[at].previous)
		consider(at)
	}
	return slices.DeleteFunc(tokens, func(t Token) bool { return t.ID == none })
}
