// Package console shows the results, progress and logs of the train command.
package console

import (
	"cmp"
	"context"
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

	"github.com/scree-ml/scree/internal/host/progress"
)

// A Console sends results to standard output, and progress and logs to standard
// error: as a bar on a terminal, and as plain lines anywhere else.
type Console struct {
	stdout, stderr io.Writer
	bar            *progressbar.ProgressBar
	lastLine       time.Time
	closed         error // why a write has failed, as after "| head" or a hang-up
}

// New returns a console on the given writers.
func New(stdout, stderr io.Writer) *Console { return &Console{stdout: stdout, stderr: stderr} }

// Listen returns a context whose work reports its progress and notes to the console.
func (c *Console) Listen(ctx context.Context) context.Context {
	return progress.WithNotes(progress.With(ctx, c.bytesDone), c.Logf)
}

// ErrClosed marks the error of writing to a pipe that has been closed.
var ErrClosed = fmt.Errorf("%w", syscall.EPIPE)

// Closed returns why a write has failed, or nil.
func (c *Console) Closed() error { return c.closed }

// wrote notes the result of a write, and returns it.
func (c *Console) wrote(err error) error {
	if errors.Is(err, syscall.EPIPE) {
		err = ErrClosed
	}
	c.closed = cmp.Or(c.closed, err)
	return err
}

// Write sends bytes to standard output as they are.
func (c *Console) Write(p []byte) (int, error) {
	c.EndBar()
	n, err := c.stdout.Write(p)
	return n, c.wrote(err)
}

// IsTerminal reports whether w is one.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Printf writes a result. A terminal is spared the control characters that data
// or a model may produce.
func (c *Console) Printf(format string, args ...any) error {
	text := fmt.Sprintf(format, args...)
	if IsTerminal(c.stdout) {
		text = Printable(text)
	}
	_, err := io.WriteString(c, text)
	return err
}

// PrintJSON writes a result as one line.
func (c *Console) PrintJSON(v any) error {
	out := json.NewEncoder(c)
	out.SetEscapeHTML(false)
	return out.Encode(v)
}

// Printable replaces control characters, but for line breaks and tabs.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// Logf writes a line to standard error.
func (c *Console) Logf(format string, args ...any) {
	c.EndBar()
	_, err := fmt.Fprintln(c.stderr, Printable(fmt.Sprintf(format, args...)))
	if errors.Is(err, syscall.EPIPE) {
		c.closed = ErrClosed
	}
}

// EndBar clears the progress bar, if there is one.
func (c *Console) EndBar() {
	if c.bar != nil {
		_ = c.bar.Clear()
		c.bar = nil
	}
}

// Progress shows a status, which is repeated as a line only now and then.
func (c *Console) Progress(status string, done, total int64) {
	const lineEvery = 2 * time.Second
	if !IsTerminal(c.stderr) || done == total {
		if done == total || time.Since(c.lastLine) >= lineEvery {
			c.Logf("%s", status)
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

func (c *Console) bytesDone(label string, done, total int64) {
	status := fmt.Sprintf("%s: %s", Printable(label), humanize.Bytes(uint64(done)))
	if total >= 0 {
		status += " of " + humanize.Bytes(uint64(total))
	}
	c.Progress(status, done, total)
}
