package textfile

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader returns r as UTF-8 with no byte-order mark and with LF for CRLF, and
// for CR too if that ends the first line. Reading fails at a NUL or at text that is
// not UTF-8, with an error that starts with name and the line.
func NewReader(r io.Reader, name string) io.Reader {
	buffered := bufio.NewReader(r)
	// The decoder would hide bad bytes that follow a UTF-8 mark.
	if start, _ := buffered.Peek(3); string(start) == "\ufeff" {
		_, _ = buffered.Discard(3)
	}
	return transform.NewReader(buffered, transform.Chain(unicode.BOMOverride(transform.Nop), &cleaner{name: name, line: 1}))
}

type cleaner struct {
	transform.NopResetter
	name   string
	line   int
	bareCR bool // it ends lines
}

func (c *cleaner) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for read < len(src) {
		rest := src[read:]
		r, size := utf8.DecodeRune(rest)
		switch {
		case !atEOF && (!utf8.FullRune(rest) || r == '\r' && len(rest) == 1):
			return written, read, transform.ErrShortSrc
		case r == utf8.RuneError && size == 1:
			return written, read, fmt.Errorf("%s:%d: byte 0x%02x is not UTF-8; save the file as UTF-8", c.name, c.line, rest[0])
		case r == 0:
			return written, read, fmt.Errorf("%s:%d: a NUL byte is not text; the file is binary, or UTF-16 with no byte-order mark, which must be saved as UTF-8", c.name, c.line)
		case written+size > len(dst):
			return written, read, transform.ErrShortDst
		case r == '\r' && bytes.HasPrefix(rest, []byte("\r\n")):
		case r == '\n', r == '\r' && (c.bareCR || c.line == 1):
			c.bareCR = c.bareCR || r == '\r'
			dst[written] = '\n'
			written, c.line = written+1, c.line+1
		default:
			written += copy(dst[written:], rest[:size])
		}
		read += size
	}
	return written, read, nil
}
