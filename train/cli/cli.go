// Package cli is the train command as a library. A program that registers model
// types of its own with package models, and then calls [Main], has the same
// flags and config files.
package cli

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/scree-ml/scree/dist"
	"github.com/scree-ml/scree/dist/mpi"
	"github.com/scree-ml/scree/internal/progress"
	"github.com/scree-ml/scree/internal/suggest"
	_ "github.com/scree-ml/scree/models/gpt2"  // a bundled model type
	_ "github.com/scree-ml/scree/models/llama" // and the other
)

const usage = `Usage:
  train -config FILE [-set KEY=VALUE]... [-resume]
  train generate -model MODEL -prompt TEXT [-max-tokens N] [-temperature T] [-top-k K] [-top-p P] [-seed S]
  train eval     -model MODEL -data FILE [-seq-len N] [-json]
  train tokenize -tokenizer NAME FILE

MODEL is a Hugging Face folder, a hub name, or a run's output folder.
Try "train -config tiny.yaml", or "train -config gpt2.yaml" to fine-tune GPT-2.
`

// A command defines its flags and returns what runs once they are parsed.
type command func(flags *flag.FlagSet) func(ctx context.Context, c *console) error

var subcommands = map[string]command{"generate": generateCommand, "eval": evalCommand, "tokenize": tokenizeCommand}

// A usageError is a wrong command line.
type usageError struct{ error }

func usageErrorf(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// errStoppedTogether is an interruption that every process has stopped for.
var errStoppedTogether = fmt.Errorf("%w", context.Canceled)

// Main runs the program's command line and exits. The first Ctrl-C stops it
// after the current step, and a second one at once.
func Main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	os.Exit(Run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// Run runs a command line, without the program's name, and returns the exit
// status: 0, 1 for a fault, 2 for a wrong command line, or 130 if ctx ended.
// Under an MPI launcher it can be called once, and the program must then exit.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	c := newConsole(stdout, stderr)
	var interrupted error
	err := mpi.Run(func(processes *dist.Group) error {
		c.join(processes)
		err := dispatch(progress.With(ctx, c.bytesDone), args, c)
		if errors.Is(err, errStoppedTogether) { // so that the others wait for the checkpoint
			interrupted, err = err, nil
		}
		return err
	})
	if rank := c.processes.Rank(); rank > 0 && err != nil {
		// A fault that all have met is told by the first, whose exit ends the rest.
		time.Sleep(2 * time.Second)
		c, err = newConsole(stdout, stderr), fmt.Errorf("process %d: %w", rank, err)
	}
	err = cmp.Or(err, interrupted)
	switch _, wrongUsage := errors.AsType[usageError](err); {
	case err == nil:
		return 0
	case wrongUsage:
		c.logf("train: %v\n\n%s", err, strings.TrimSpace(usage))
		return 2
	case errors.Is(err, context.Canceled):
		c.logf("train: interrupted")
		return 130
	}
	c.logf("train: %v", err)
	return 1
}

func dispatch(ctx context.Context, args []string, c *console) error {
	define := trainCommand
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		if define = subcommands[args[0]]; define == nil {
			return usageError{errors.New(suggest.Unknown("command", args[0], slices.Collect(maps.Keys(subcommands))))}
		}
		args = args[1:]
	}
	flags := flag.NewFlagSet("train", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	run := define(flags)
	if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		err = c.printf("%s\nFlags:\n", usage)
		flags.SetOutput(c.stdout)
		flags.PrintDefaults()
		return err
	} else if err != nil {
		return usageError{err}
	}
	return run(ctx, c)
}

// requireFlags checks that the named flags were given, and that many arguments follow.
func requireFlags(flags *flag.FlagSet, arguments int, names ...string) error {
	if flags.NArg() > arguments {
		return usageErrorf("unexpected argument %q", flags.Arg(arguments))
	}
	flags.Visit(func(f *flag.Flag) { names = slices.DeleteFunc(names, func(name string) bool { return name == f.Name }) })
	switch {
	case len(names) > 0:
		return usageErrorf("-%s is required", names[0])
	case flags.NArg() < arguments:
		return usageErrorf("a file is required")
	}
	return nil
}
