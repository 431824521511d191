// Package cli is the train command as a library. A program that registers model
// types of its own with package models, or tasks with package train, and then calls
// [Main], has the same flags and config files.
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
	_ "github.com/scree-ml/scree/models/gemma"           // registers its model types
	_ "github.com/scree-ml/scree/models/gpt2"            // registers its model types
	_ "github.com/scree-ml/scree/models/llama"           // registers its model types
	_ "github.com/scree-ml/scree/models/mistral"         // registers its model types
	_ "github.com/scree-ml/scree/models/phi"             // registers its model types
	_ "github.com/scree-ml/scree/models/pipeline"        // registers the encoders and the models of images
	_ "github.com/scree-ml/scree/models/qwen"            // registers its model types
	_ "github.com/scree-ml/scree/train/tasks/causal"     // the default task
	_ "github.com/scree-ml/scree/train/tasks/classify"   // registers its task
	_ "github.com/scree-ml/scree/train/tasks/embed"      // registers its task
	_ "github.com/scree-ml/scree/train/tasks/preference" // registers its task
	_ "github.com/scree-ml/scree/train/tasks/tag"        // registers its task
)

const usage = `Usage:
  train -config FILE [-set KEY=VALUE]... [-resume] [-dry-run]
  train generate -model MODEL -prompt TEXT [-chat] [-system TEXT] [-max-tokens N] [-temperature T] ...
  train chat     -model MODEL [-system TEXT] ...
  train predict  -model MODEL -data FILE
  train eval     -model MODEL -data FILE [-seq-len N] [-json]
  train export   -model MODEL -out FILE.gguf [-type f16|bf16|q8|q4] [-adapter]
  train tokenize -tokenizer NAME FILE
  train -version

MODEL is a Hugging Face folder, a hub name, a run's output folder, a peft adapter or a checkpoint.
Try "train -config tiny.yaml", or "train -config gpt2.yaml" to fine-tune GPT-2.
`

// A command defines its flags and returns what runs once they are parsed.
type command func(flags *flag.FlagSet) func(ctx context.Context, p *process) error

var subcommands = map[string]command{
	"generate": generateCommand, "chat": chatCommand, "predict": predictCommand, "eval": evalCommand, "export": exportCommand, "tokenize": tokenizeCommand,
}

// A usageError is a wrong command line.
type usageError struct{ error }

func usageErrorf(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// errStoppedTogether is an interruption that every process has stopped for.
var errStoppedTogether = fmt.Errorf("%w", context.Canceled)

// Main runs the program's command line and exits. Ctrl-C, SIGTERM or SIGHUP stops it
// after the current step, and a second Ctrl-C or SIGTERM at once.
func Main() {
	stopping := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		stopping = append(stopping, syscall.SIGHUP)
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP) // a closing terminal sends it twice
	}
	signal.Ignore(syscall.SIGPIPE) // so that the write fails, and a checkpoint can follow
	ctx, stop := signal.NotifyContext(context.Background(), stopping...)
	context.AfterFunc(ctx, stop)
	os.Exit(Run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// Run runs a command line, without the program's name, and returns the exit status:
// 0, 1 for a fault, 2 for a wrong command line, 130 if ctx ended, or 141 for a closed pipe.
// Under an MPI launcher it can be called once, and the program must then exit.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	c := newConsole(stdout, stderr)
	run, err := parse(args, c)
	if run != nil {
		err = launch(ctx, run, &process{console: c})
	}
	switch _, wrongUsage := errors.AsType[usageError](err); {
	case err == nil:
		return 0
	case wrongUsage:
		c.logf("train: %v\n\n%s", err, strings.TrimSpace(usage))
		return 2
	case errors.Is(err, syscall.EPIPE) && c.closed != nil:
		return 141
	case errors.Is(err, context.Canceled):
		c.logf("train: interrupted")
		return 130
	}
	c.logf("train: %v", err)
	return 1
}

// launch runs a command, with the other processes of a launcher if there is one.
func launch(ctx context.Context, run func(context.Context, *process) error, p *process) error {
	var interrupted error
	err := mpi.Run(func(group *dist.Group) error {
		p.join(group)
		err := run(progress.WithNotes(progress.With(ctx, p.bytesDone), p.logf), p)
		if errors.Is(err, errStoppedTogether) { // so that the others wait for the checkpoint
			interrupted, err = err, nil
		}
		return err
	})
	if rank := p.group.Rank(); rank > 0 && err != nil {
		// A fault that all have met is told by the first, whose exit ends the rest.
		time.Sleep(2 * time.Second)
		return fmt.Errorf("process %d: %w", rank, err)
	}
	return cmp.Or(err, interrupted)
}

// parse returns what the command line asks for, or nil if that was help.
func parse(args []string, c *console) (func(context.Context, *process) error, error) {
	define := trainCommand
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		define = subcommands[args[0]]
		if define == nil {
			return nil, usageError{errors.New(suggest.Unknown("command", args[0], slices.Collect(maps.Keys(subcommands))))}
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
		return nil, err
	} else if err != nil {
		return nil, usageError{err}
	}
	return run, nil
}
