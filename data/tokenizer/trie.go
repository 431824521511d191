package tokenizer

import (
	"bytes"
	"iter"
	"maps"
	"slices"
)

// A trie finds the tokens that a text starts with. Node 0 is its root, and a node's children are contiguous.
type trie struct {
	nodes  []trieNode
	labels []byte // the byte that leads to each node
}

type trieNode struct{ id, firstChild, children int32 }

func newTrie(ids map[string]int32) *trie {
	keys := slices.AppendSeq(make([]string, 0, len(ids)), maps.Keys(ids))
	slices.Sort(keys)
	size, previous := 1, ""
	for _, key := range keys {
		shared := 0
		for shared < len(previous) && key[shared] == previous[shared] {
			shared++
		}
		size, previous = size+len(key)-shared, key
	}
	// Until a node's turn comes, its fields hold its depth and the range of its keys.
	t := &trie{nodes: append(make([]trieNode, 0, size), trieNode{0, 0, int32(len(keys))}), labels: make([]byte, 1, size)}
	for i := range size {
		node := &t.nodes[i]
		depth, first, end := node.id, node.firstChild, node.children
		*node = trieNode{id: none, firstChild: int32(len(t.nodes))}
		if first < end && len(keys[first]) == int(depth) {
			node.id, first = ids[keys[first]], first+1
		}
		for ; first < end; node.children++ {
			label, start := keys[first][depth], first
			for first < end && keys[first][depth] == label {
				first++
			}
			t.nodes, t.labels = append(t.nodes, trieNode{depth + 1, start, first}), append(t.labels, label)
		}
	}
	return t
}

func (t *trie) child(node int32, label byte) int32 {
	n := t.nodes[node]
	if i := bytes.IndexByte(t.labels[n.firstChild:][:n.children], label); i >= 0 {
		return n.firstChild + int32(i)
	}
	return none
}

// prefixes yields the length and id of each token that text starts with, from the shortest on.
func (t *trie) prefixes(text string) iter.Seq2[int, int32] {
	return func(yield func(int, int32) bool) {
		for node, at := int32(0), 0; at < len(text); at++ {
			if node = t.child(node, text[at]); node == none || t.nodes[node].id != none && !yield(at+1, t.nodes[node].id) {
				return
			}
		}
	}
}

// longest returns the last of the prefixes, or a length of 0.
func (t *trie) longest(text string) (length int, id int32) {
	for length, id = range t.prefixes(text) {
		continue
	}
	return length, id
}
