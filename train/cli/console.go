package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// A console sends results to standard output, and progress and logs to standard
// error: as a bar on a terminal, and as plain lines anywhere else.
type console struct {
	stdout, stderr io.Writer
	bar            *progressbar.ProgressBar
	lastLine       time.Time
	closed         error // why a write has failed, as after "| head" or a hang-up
}

func newConsole(stdout, stderr io.Writer) *console { return &console{stdout: stdout, stderr: stderr} }

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// printf writes a result. A terminal is spared the control characters that data
// or a model may produce.
func (c *console) printf(format string, args ...any) error {
	c.endBar()
	text := fmt.Sprintf(format, args...)
	if isTerminal(c.stdout) {
		text = printable(text)
	}
	_, err := io.WriteString(c.stdout, text)
	c.closed = cmp.Or(c.closed, err)
	return err
}

// printJSON writes a result as one line.
func (c *console) printJSON(v any) error {
	c.endBar()
	out := json.NewEncoder(c.stdout)
	out.SetEscapeHTML(false)
	err := out.Encode(v)
	c.closed = cmp.Or(c.closed, err)
	return err
}

func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// logf writes a line to standard error.
func (c *console) logf(format string, args ...any) {
	c.endBar()
	_, err := fmt.Fprintln(c.stderr, printable(fmt.Sprintf(format, args...)))
	if errors.Is(err, syscall.EPIPE) {
		c.closed = err
	}
}

func (c *console) endBar() {
	if c.bar != nil {
		_ = c.bar.Clear()
		c.bar = nil
	}
}

// progress shows a status, which is repeated as a line only now and then.
func (c *console) progress(status string, done, total int64) {
	const lineEvery = 2 * time.Second
	if !isTerminal(c.stderr) || done == total {
		if done == total || time.Since(c.lastLine) >= lineEvery {
			c.logf("%s", status)
			c.lastLine = time.Now()
		}
		return
	}
	if c.bar == nil {
		c.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(c.stderr), progressbar.OptionSetWidth(10), progressbar.OptionUseANSICodes(true),
			progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false),
			progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionThrottle(100*time.Millisecond))
	}
	_ = c.bar.Set64(done)
	c.bar.Describe(status)
}

func (c *console) bytesDone(label string, done, total int64) {
	status := fmt.Sprintf("%s: %s", printable(label), humanize.Bytes(uint64(done)))
	if total >= 0 {
		status += " of " + humanize.Bytes(uint64(total))
	}
	c.progress(status, done, total)
}
