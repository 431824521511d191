package bpe

import (
	"cmp"
	"container/heap"
)

// merges says what each pair of ids joins into.
type merges map[[2]int32]rule

type rule struct{ rank, joined int32 }

// A candidate is a rule that applied at a place when it was queued.
type candidate struct {
	rule
	at int
}

// A queue puts the lowest rank first and, of equals, the leftmost: in "aaa" it
// is the first two that join.
type queue []candidate

func (q *queue) Len() int      { return len(*q) }
func (q *queue) Swap(i, j int) { (*q)[i], (*q)[j] = (*q)[j], (*q)[i] }
func (q *queue) Push(c any)    { *q = append(*q, c.(candidate)) }

func (q *queue) Less(i, j int) bool {
	a, b := (*q)[i], (*q)[j]
	return cmp.Or(int(a.rank-b.rank), a.at-b.at) < 0
}

func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

// apply joins pairs until none is left, in O(n log n) for a word of any length.
func (m merges) apply(ids []int32) []int32 {
	if len(m) == 0 {
		return ids
	}
	const gone = -1
	next, previous := make([]int, len(ids)), make([]int, len(ids))
	ruleAt := func(at int) (rule, bool) {
		if at < 0 || next[at] == len(ids) {
			return rule{}, false
		}
		r, ok := m[[2]int32{ids[at], ids[next[at]]}]
		return r, ok
	}
	var pending queue
	consider := func(at int) {
		if r, ok := ruleAt(at); ok {
			heap.Push(&pending, candidate{r, at})
		}
	}
	for at := range ids {
		next[at], previous[at] = at+1, at-1
		consider(at)
	}
	for len(pending) > 0 {
		c := heap.Pop(&pending).(candidate)
		if r, ok := ruleAt(c.at); !ok || r != c.rule {
			continue // one of the pair has joined something else since
		}
		right := next[c.at]
		ids[c.at], ids[right], next[c.at] = c.joined, gone, next[right]
		if next[right] < len(ids) {
			previous[next[right]] = c.at
		}
		consider(previous[c.at])
		consider(c.at)
	}
	kept := ids[:0]
	for _, id := range ids {
		if id != gone {
			kept = append(kept, id)
		}
	}
	return kept
}
