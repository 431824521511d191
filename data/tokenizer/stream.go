package tokenizer

import (
	"runtime"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"
)

// A long text is encoded in windows that overlap. Tokens near a window's ends depend on the text
// beyond, so two windows are joined in the middle of their overlap, if they agree on the tokens there.
const (
	windowBytes = 32 << 10
	agreedBytes = 1 << 10
	marginBytes = 512 // on each side of the agreed bytes
)

// A Stream encodes a text that comes in parts, on all cores and in bounded memory.
// Its ids equal the whole text's.
type Stream struct {
	t      *Tokenizer
	margin int
	text   string // from the start of the current window on

	current window
	given   int // how many of its tokens have been returned, or belong to the window before
	wanted  int // if not 0, the end that it must grow to
}

// A window is the tokens of text[start:end], with offsets from start.
type window struct {
	start, end int
	tokens     []Token
}

// NewStream returns a stream at the start of a text.
func (t *Tokenizer) NewStream() *Stream {
	margin := marginBytes + t.added.longest
	return &Stream{t: t, margin: margin, wanted: windowBytes + 2*margin}
}

// Write takes the next part, and returns the ids that no later one can change.
func (s *Stream) Write(part string) ([]int32, error) { return s.advance(part, false) }

// Close returns the last ids.
func (s *Stream) Close() ([]int32, error) { return s.advance("", true) }

func (s *Stream) advance(part string, last bool) (ids []int32, err error) {
	s.text += part
	// An end is usable once the character that it falls in is known to be whole.
	reaches := func(end int) bool { return last || end+utf8.UTFMax <= len(s.text) }
	for err == nil {
		if s.wanted > 0 && reaches(s.wanted) {
			s.current, err = s.encode(s.current.start, s.wanted)
			s.wanted = 0
			continue
		}
		if last && s.current.end == len(s.text) {
			return s.give(ids, len(s.current.tokens)), nil
		}
		var next []window
		for end := s.current.end; s.wanted == 0 && end < len(s.text) && reaches(end+windowBytes) && len(next) < 8*runtime.GOMAXPROCS(0); end += windowBytes {
			next = append(next, window{start: end - agreedBytes - 2*s.margin, end: end + windowBytes})
		}
		if next == nil {
			break
		}
		err = inParallel(len(next), func(i int) (err error) {
			next[i], err = s.encode(next[i].start, next[i].end)
			return err
		})
		for i := 0; i < len(next) && err == nil && s.wanted == 0; i++ {
			ids, err = s.join(ids, next[i])
		}
	}
	s.text = s.text[s.current.start:]
	s.current.start, s.current.end, s.wanted = 0, s.current.end-s.current.start, max(s.wanted-s.current.start, 0)
	return ids, err
}

// encode moves both ends back to the start of a character.
func (s *Stream) encode(start, end int) (w window, err error) {
	align := func(at int) int {
		for back := 0; back < utf8.UTFMax-1 && at > 0 && at < len(s.text) && !utf8.RuneStart(s.text[at]); back++ {
			at--
		}
		return min(max(at, 0), len(s.text))
	}
	w = window{start: align(start), end: align(end)}
	w.tokens = make([]Token, 0, (w.end-w.start)/3)
	err = s.t.walk(s.text[w.start:w.end], nil, func(token Token, _ int, _ string) { w.tokens = append(w.tokens, token) })
	return w, err
}

// give appends the ids of the current window's tokens, up to some.
func (s *Stream) give(ids []int32, end int) []int32 {
	for ; s.given < end; s.given++ {
		ids = append(ids, s.current.tokens[s.given].ID)
	}
	return ids
}

// join makes next the current window or, if they cannot be made to agree, has the current one grow.
func (s *Stream) join(ids []int32, next window) (_ []int32, err error) {
	mine, theirs, ok := s.agreement(next)
	if !ok {
		if next, err = s.realign(next); err != nil {
			return nil, err
		}
		mine, theirs, ok = s.agreement(next)
	}
	if !ok {
		s.wanted = s.current.start + 2*(s.current.end-s.current.start)
		return ids, nil
	}
	ids = s.give(ids, mine)
	s.current, s.given = next, theirs
	return ids, nil
}

// agreement returns the place in each window of a token around which they are the same.
func (s *Stream) agreement(next window) (mine, theirs int, ok bool) {
	const leastTokens, longestSpace = 3, 1 << 20
	end := s.current.end - s.margin
	start := end - agreedBytes
	// How a run of white space is cut can depend on its far end.
	if strings.TrimSpace(s.text[start:end]) == "" && end-s.current.start < longestSpace {
		return 0, 0, false
	}
	mine, a := s.current.within(start, end)
	theirs, b := next.within(start, end)
	shift := int32(next.start - s.current.start)
	same := func(a, b Token) bool { return a == Token{b.ID, Span{b.Start + shift, b.End + shift}} }
	return mine + len(a)/2, theirs + len(b)/2, len(a) >= leastTokens && slices.EqualFunc(a, b, same)
}

// within returns the tokens that start in some of the text, and the place of the first.
func (w window) within(start, end int) (int, []Token) {
	before := func(at int) int {
		return sort.Search(len(w.tokens), func(i int) bool { return w.start+int(w.tokens[i].Start) >= at })
	}
	first := before(start)
	return first, w.tokens[first:max(before(end), first)]
}

// realign looks for a start from which a window is in step with the current one, as it
// must be within a long run of digits or of one character.
func (s *Stream) realign(next window) (window, error) {
	const tries = 128
	for start := next.start - 1; start >= max(next.start-tries, s.current.start); start-- {
		probe, err := s.encode(start, s.current.end)
		if err != nil {
			return next, err
		}
		if _, _, ok := s.agreement(probe); ok {
			return s.encode(start, next.end)
		}
	}
	return next, nil
}
