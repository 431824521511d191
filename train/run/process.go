package run

import (
	"cmp"
	"context"
	"io"
	"os"

	"github.com/scree-ml/scree/dist"
	"github.com/scree-ml/scree/train/internal/console"
)

// Options say where the work is done and shown.
type Options struct {
	// Stdout gets results, and Stderr progress and logs. They default to the program's own.
	Stdout, Stderr io.Writer
	// Processes, if not nil, share the work. All make the same call, and only the first shows anything.
	Processes *dist.Group
	// Resume continues a run from its latest checkpoint, or starts it if the output holds nothing trained.
	Resume bool
}

type process struct {
	*console.Console
	group *dist.Group
}

// start also returns a context whose work reports to the console.
func (o Options) start(ctx context.Context) (context.Context, process) {
	p := process{console.New(cmp.Or[io.Writer](o.Stdout, os.Stdout), cmp.Or[io.Writer](o.Stderr, os.Stderr)), o.Processes}
	if !p.leads() {
		p.Console = console.New(io.Discard, io.Discard)
	}
	return p.Listen(ctx), p
}

func (p process) leads() bool { return p.group.Rank() == 0 }

// firstOnEachMachine lets one process fill a machine's caches before the rest call f.
func (p process) firstOnEachMachine(f func() error) error {
	for _, myTurn := range []bool{p.group.LocalRank() == 0, p.group.LocalRank() > 0} {
		if myTurn {
			if err := f(); err != nil {
				return err
			}
		}
		if err := p.group.Agree(nil); err != nil {
			return err
		}
	}
	return nil
}
