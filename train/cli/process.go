package cli

import (
	"fmt"
	"io"

	"github.com/scree-ml/scree/dist"
)

// A process is one of those that run a command. Only the first has a console that shows anything.
type process struct {
	*console
	group *dist.Group // nil without a launcher
}

func (p *process) join(group *dist.Group) {
	p.group = group
	if !p.leads() {
		p.console = newConsole(io.Discard, io.Discard)
	}
}

func (p *process) leads() bool { return p.group.Rank() == 0 }

// firstOnEachMachine lets one process fill a machine's caches before the rest call f.
func (p *process) firstOnEachMachine(f func() error) error {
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

// scored shows how far a pass over some examples has got.
func (p *process) scored(done, total int) {
	if done == 0 || done >= total {
		p.endBar()
		return
	}
	p.progress(fmt.Sprintf("scoring example %d/%d", done, total), int64(done), int64(total))
}
