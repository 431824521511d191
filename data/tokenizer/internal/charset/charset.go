// Package charset holds sets of characters, and the Unicode classes as Hugging Face's
// tokenizers knows them. The classes differ from stage to stage, and must not change with Go's version.
package charset

import (
	"cmp"
	"slices"
	"sort"
	"unicode"

	"golang.org/x/text/unicode/rangetable"
)

// A Range is the characters from First to Last.
type Range struct{ First, Last rune }

// A Set is some characters. The zero value is empty.
type Set struct {
	ranges []Range // sorted, with gaps between them
	ascii  [2]uint64
}

// Of returns the characters that are in any of the ranges.
func Of(ranges ...Range) *Set {
	s := new(Set)
	for _, r := range slices.SortedFunc(slices.Values(ranges), func(a, b Range) int { return cmp.Compare(a.First, b.First) }) {
		if last := len(s.ranges) - 1; last >= 0 && r.First <= s.ranges[last].Last+1 {
			s.ranges[last].Last = max(s.ranges[last].Last, r.Last)
		} else {
			s.ranges = append(s.ranges, r)
		}
		for char := r.First; char <= min(r.Last, unicode.MaxASCII); char++ {
			s.ascii[char/64] |= 1 << (char % 64)
		}
	}
	return s
}

// Chars returns the characters of a string.
func Chars(chars string) *Set {
	var ranges []Range
	for _, char := range chars {
		ranges = append(ranges, Range{char, char})
	}
	return Of(ranges...)
}

// FromTable returns one of Go's own classes.
func FromTable(table *unicode.RangeTable) *Set {
	var ranges []Range
	rangetable.Visit(table, func(char rune) { ranges = append(ranges, Range{char, char}) })
	return Of(ranges...)
}

// Has reports whether the set holds char.
func (s *Set) Has(char rune) bool {
	if uint32(char) <= unicode.MaxASCII {
		return s.ascii[char>>6&1]>>(char&63)&1 != 0
	}
	return s.search(char)
}

func (s *Set) search(char rune) bool {
	i := sort.Search(len(s.ranges), func(i int) bool { return s.ranges[i].Last >= char })
	return i < len(s.ranges) && s.ranges[i].First <= char
}

// Or returns the union.
func (s *Set) Or(other *Set) *Set { return Of(slices.Concat(s.ranges, other.ranges)...) }

// And returns the intersection.
func (s *Set) And(other *Set) *Set { return s.Not().Or(other.Not()).Not() }

// Not returns the complement.
func (s *Set) Not() *Set {
	var gaps []Range
	next := rune(0)
	for _, r := range append(slices.Clip(s.ranges), Range{unicode.MaxRune + 1, 0}) {
		if next < r.First {
			gaps = append(gaps, Range{next, r.First - 1})
		}
		next = r.Last + 1
	}
	return Of(gaps...)
}

// Folded returns the set with every case of each of its letters.
func (s *Set) Folded() *Set {
	const lastCased = 0x1ffff
	ranges := slices.Clone(s.ranges)
	for _, r := range s.ranges {
		for char := r.First; char <= min(r.Last, lastCased); char++ {
			for other := unicode.SimpleFold(char); other != char; other = unicode.SimpleFold(other) {
				ranges = append(ranges, Range{other, other})
			}
		}
	}
	return Of(ranges...)
}
