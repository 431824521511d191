package tokenizer

import (
	"bytes"
	"iter"
	"maps"
	"slices"
)

// A trie finds the tokens that a text starts with. Node 0 is its root, and a node's children lie together.
type trie struct {
	nodes  []trieNode
	labels []byte // the byte that leads to each node
}

type trieNode struct{ id, firstChild, children int32 }

func newTrie(ids map[string]int32) *trie {
	type subtree struct {
		keys  []string
		depth int
	}
	t := &trie{nodes: []trieNode{{id: none}}, labels: []byte{0}}
	for node, queue := 0, []subtree{{keys: slices.Sorted(maps.Keys(ids))}}; len(queue) > 0; node, queue = node+1, queue[1:] {
		keys, depth := queue[0].keys, queue[0].depth
		if len(keys) > 0 && len(keys[0]) == depth {
			t.nodes[node].id, keys = ids[keys[0]], keys[1:]
		}
		t.nodes[node].firstChild = int32(len(t.nodes))
		for len(keys) > 0 {
			label, count := keys[0][depth], 1
			for count < len(keys) && keys[count][depth] == label {
				count++
			}
			t.nodes[node].children++
			t.nodes, t.labels = append(t.nodes, trieNode{id: none}), append(t.labels, label)
			queue, keys = append(queue, subtree{keys[:count], depth + 1}), keys[count:]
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
