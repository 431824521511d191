package tokenizer

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

func newDecoder(s stageSpec) (Decoder, error) {
	switch s.Type {
	case "":
		return joiner(" "), nil
	case "Sequence":
		stages, err := each(s.Decoders, newDecoder)
		return decoders(stages), err
	case "ByteLevel":
		return byteLevel{}, nil
	case "Metaspace":
		return newMetaspace(s)
	case "WordPiece":
		return wordPieceDecoder{s.Prefix, s.Cleanup}, nil
	case "BPEDecoder":
		return wordEnd(s.Suffix), nil
	case "ByteFallback":
		return byteFallback{}, nil
	case "Replace":
		return newReplace(s)
	case "Fuse":
		return joiner(""), nil
	case "Strip":
		return stripEnds{s.Content, s.Start, s.Stop}, nil
	}
	return nil, unsupported("decoder %q", s.Type)
}

type decoders []Decoder

func (all decoders) Decode(tokens []string) []string {
	for _, d := range all {
		tokens = d.Decode(tokens)
	}
	return tokens
}

type joiner string

func (j joiner) Decode(tokens []string) []string { return []string{strings.Join(tokens, string(j))} }

// A wordEnd is the suffix that stands for the space after a word.
type wordEnd string

func (suffix wordEnd) Decode(tokens []string) []string {
	for i, token := range tokens {
		space := " "
		if i == len(tokens)-1 {
			space = ""
		}
		tokens[i] = strings.ReplaceAll(token, string(suffix), space)
	}
	return tokens
}

// stripEnds takes up to some number of one character from each end of each token.
type stripEnds struct {
	char        string
	start, stop int
}

func (s stripEnds) Decode(tokens []string) []string {
	for i, token := range tokens {
		for range min(s.start, len(token)) {
			token = strings.TrimPrefix(token, s.char)
		}
		for range min(s.stop, len(token)) {
			token = strings.TrimSuffix(token, s.char)
		}
		tokens[i] = token
	}
	return tokens
}

// byteFallback turns each run of tokens such as <0x41> into its text or, if that is not UTF-8, into U+FFFD for each.
type byteFallback struct{}

func (byteFallback) Decode(tokens []string) (decoded []string) {
	var run []byte
	finish := func() {
		if !utf8.Valid(run) {
			decoded = append(decoded, slices.Repeat([]string{string(utf8.RuneError)}, len(run))...)
		} else if len(run) > 0 {
			decoded = append(decoded, string(run))
		}
		run = run[:0]
	}
	for _, token := range tokens {
		if b, ok := byteOf(token); ok {
			run = append(run, b)
			continue
		}
		finish()
		decoded = append(decoded, token)
	}
	finish()
	return decoded
}

func byteOf(token string) (b byte, ok bool) {
	if len(token) != len("<0x00>") || !strings.HasPrefix(token, "<0x") || !strings.HasSuffix(token, ">") {
		return 0, false
	}
	n, err := strconv.ParseUint(token[3:5], 16, 8)
	return byte(n), err == nil
}
