package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

var leadingZeros = regexp.MustCompile(`^([-+]?)0+(\d[\d_]*)$`)

// keyIndex returns where a mapping has a key, or -1.
func keyIndex(section *yaml.Node, key string) int {
	for at := 0; section.Kind == yaml.MappingNode && at < len(section.Content); at += 2 {
		if strings.EqualFold(section.Content[at].Value, key) {
			return at
		}
	}
	return -1
}

// reach returns the key and the value at a path, where they lie in the tree. It adds
// the keys that are missing, with null values, and tells added of each.
func reach(section *yaml.Node, path []string, added func(key *yaml.Node)) (pair []*yaml.Node, err error) {
	for depth, key := range path {
		if isNull(section) {
			*section = yaml.Node{Kind: yaml.MappingNode}
		}
		if section.Kind != yaml.MappingNode {
			return nil, fmt.Errorf("%q has no keys", strings.Join(path[:depth], "."))
		}
		at := keyIndex(section, key)
		if at < 0 {
			at = len(section.Content)
			section.Content = append(section.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"})
			added(section.Content[at])
		}
		pair = section.Content[at : at+2]
		section = pair[1]
	}
	return pair, nil
}

// flatten rewrites a tree without aliases, merge keys (<<) and dotted keys.
func flatten(root *yaml.Node) error {
	budget := 100_000 // nodes, since aliases can nest to any size
	var rewrite func(n *yaml.Node) error
	rewrite = func(n *yaml.Node) error {
		budget--
		if budget < 0 {
			return fmt.Errorf("%d: the config is too large, or an alias holds itself", n.Line)
		}
		if n.Kind == yaml.AliasNode {
			*n = *n.Alias
		}
		n.Content = slices.Clone(n.Content)
		for i, child := range n.Content {
			n.Content[i] = new(*child)
			if i%2 == 1 && strings.HasSuffix(n.Content[i-1].Value, "_pattern") {
				keepDots(n.Content[i])
			}
			if err := rewrite(n.Content[i]); err != nil {
				return err
			}
		}
		if n.Kind != yaml.MappingNode {
			return nil
		}
		return flattenKeys(n)
	}
	return rewrite(root)
}

// literalKey marks a key whose dots are its own. No anchor can have such a name.
const literalKey = "[literal]"

// keepDots marks the keys of a mapping of patterns, such as rank_pattern.
func keepDots(mapping *yaml.Node) {
	for pair := range slices.Chunk(mapping.Content, 2) {
		pair[0].Anchor = literalKey
	}
}

func flattenKeys(section *yaml.Node) error {
	var dotted, merged []*yaml.Node
	pairs := section.Content
	section.Content = nil
	for pair := range slices.Chunk(pairs, 2) {
		switch key, value := pair[0], pair[1]; {
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, value)
		case strings.Contains(key.Value, ".") && key.Anchor != literalKey:
			dotted = append(dotted, pair...)
		default:
			section.Content = append(section.Content, pair...)
		}
	}
	for pair := range slices.Chunk(dotted, 2) {
		place, err := reach(section, strings.Split(pair[0].Value, "."), func(key *yaml.Node) { key.Line = pair[0].Line })
		if err == nil && !isNull(place[1]) {
			err = fmt.Errorf("%s is set twice", pair[0].Value)
		}
		if err != nil {
			return fmt.Errorf("%d: %w", pair[0].Line, err)
		}
		place[1] = pair[1]
	}
	for _, base := range merged {
		if base.Kind != yaml.MappingNode {
			return fmt.Errorf("%d: << takes a mapping, or a list of them", base.Line)
		}
		for pair := range slices.Chunk(base.Content, 2) {
			if keyIndex(section, pair[0].Value) < 0 {
				section.Content = append(section.Content, pair...)
			}
		}
	}
	return nil
}

// asDecimal drops leading zeros from the numbers in a tree, which the library would read as octal.
func asDecimal(n *yaml.Node) {
	if n.Kind == yaml.ScalarNode && n.Style == 0 && leadingZeros.MatchString(n.Value) {
		n.Value, n.Tag = leadingZeros.ReplaceAllString(n.Value, "$1$2"), ""
	}
	for _, child := range n.Content {
		asDecimal(child)
	}
}

// dropTemplates removes the top-level keys that are none of ours and only hold an
// anchor that is used. What they say is checked where it is used.
func dropTemplates(root *yaml.Node, known []string) {
	used := make(map[*yaml.Node]bool)
	var visit func(n *yaml.Node)
	visit = func(n *yaml.Node) {
		used[n.Alias] = true
		for _, child := range n.Content {
			visit(child)
		}
	}
	visit(root)
	for at := len(root.Content) - 2; root.Kind == yaml.MappingNode && at >= 0; at -= 2 {
		name := strings.ToLower(root.Content[at].Value)
		ours := slices.ContainsFunc(known, func(key string) bool { return strings.HasPrefix(key+".", name+".") })
		if used[root.Content[at+1]] && !ours && name != "<<" {
			root.Content = slices.Delete(root.Content, at, at+2)
		}
	}
}
