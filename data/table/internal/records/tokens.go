package records

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
)

// llm.c's files start with 256 int32s: a magic number, a version and the count of
// tokens. nanoGPT's are bare uint16s.
const llmcHeaderBytes = 1024

var llmcTokenBytes = map[[2]uint32]int{{20240520, 1}: 2, {20240801, 7}: 4}

func readTokens(r *bufio.Reader, path string, emit func(Piece) error) error {
	width, promised, total := 2, -1, 0
	if header, _ := r.Peek(llmcHeaderBytes); len(header) >= 12 { // an error comes up again below
		word := func(i int) uint32 { return binary.LittleEndian.Uint32(header[4*i:]) }
		if bytes, ok := llmcTokenBytes[[2]uint32{word(0), word(1)}]; ok {
			width, promised = bytes, int(word(2))
			_, _ = r.Discard(len(header))
		}
	}
	block := make([]byte, 1<<18)
	for last := false; !last; {
		n, err := io.ReadFull(r, block)
		last = errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if err != nil && !last {
			return err
		}
		if n%width != 0 {
			return fmt.Errorf("%s is not a whole number of %d-byte tokens", path, width)
		}
		tokens := make([]int32, n/width)
		for i := range tokens {
			tokens[i] = int32(binary.LittleEndian.Uint16(block[i*width:]))
			if width == 4 {
				tokens[i] = int32(min(binary.LittleEndian.Uint32(block[i*width:]), math.MaxInt32))
			}
		}
		total += len(tokens)
		if err := emit(Piece{Tokens: tokens}); err != nil {
			return err
		}
	}
	if promised >= 0 && promised != total {
		return fmt.Errorf("%s has %d tokens, and its header says %d; it may be cut short", path, total, promised)
	}
	return nil
}
