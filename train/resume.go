package train

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/scree-ml/scree/nn"
)

// Resume restores the latest whole checkpoint, if there is one, so that Run goes
// on from there. It also returns what is wrong with any later ones.
func (l *Loop[B]) Resume() (damaged []error, err error) {
	c := l.Checkpoints
	if c == nil || l.Optimizer == nil {
		return nil, errors.New("resuming needs Checkpoints and an Optimizer")
	}
	if damaged, err = l.restore(c); err != nil {
		return damaged, err
	}
	return damaged, l.Optimizer.Processes.Agree(map[string]string{"the latest checkpoint (all must share its folder)": fmt.Sprint("step ", l.Optimizer.Steps())})
}

func (l *Loop[B]) restore(c *Checkpoints) (damaged []error, err error) {
	for _, step := range c.steps() {
		folder := c.folderOf(step)
		s, err := c.readState(step)
		if err == nil && s.Version > formatVersion {
			return damaged, fmt.Errorf("%s has format version %d, and this program reads up to %d; upgrade it", folder, s.Version, formatVersion)
		}
		if err := cmp.Or(err, s.verify(folder)); err != nil {
			damaged = append(damaged, fmt.Errorf("%s is damaged: %w", folder, err))
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(s.Identity)) {
			if now := c.Identity[key]; now != s.Identity[key] {
				return damaged, fmt.Errorf("%s cannot be resumed: its %s was %s, and is now %s", folder, key, s.Identity[key], cmp.Or(now, "unset"))
			}
		}
		if err := l.checkBase(s.Base); err != nil {
			return damaged, fmt.Errorf("%s cannot be resumed: %w", folder, err)
		}
		if err := nn.Load(l.saved(s), filepath.Join(folder, modelFile)); err != nil {
			return damaged, err
		}
		if c.State != nil {
			if err := nn.Load(c.State, filepath.Join(folder, taskFile)); err != nil {
				return damaged, err
			}
		}
		l.best = *cmp.Or(s.Best, new(best))
		*cmp.Or(c.Position, new(int)), l.unvalidated = s.Position, s.Unvalidated
		l.RNG.SetState(s.Seed, s.Draws)
		return damaged, l.Optimizer.Load(filepath.Join(folder, optimizerFile))
	}
	return damaged, nil
}

// RestoreBest gives the model the weights of the checkpoint with the least validation loss,
// and returns its step. If none has been validated, it changes nothing and returns 0.
func (l *Loop[B]) RestoreBest() (step int, err error) {
	if l.Checkpoints == nil {
		return 0, errors.New("restoring needs Checkpoints")
	}
	s := l.Checkpoints.leastLoss(l.Optimizer.Steps())
	if s.ValLoss == nil {
		return 0, nil
	}
	folder := l.Checkpoints.folderOf(s.Step)
	if err := s.verify(folder); err != nil {
		return 0, fmt.Errorf("%s is damaged: %w", folder, err)
	}
	return s.Step, nn.Load(l.saved(s), filepath.Join(folder, modelFile))
}

func (s savedState) verify(folder string) error {
	if s.checksum() != s.Checksums[stateFile] {
		return fmt.Errorf("%s does not match its checksum", stateFile)
	}
	for _, name := range []string{modelFile, optimizerFile, taskFile} {
		if _, listed := s.Checksums[name]; !listed && name == taskFile {
			continue
		}
		if sum, err := checksumFile(filepath.Join(folder, name)); err != nil || sum != s.Checksums[name] {
			return cmp.Or(err, fmt.Errorf("%s does not match its checksum", name))
		}
	}
	return nil
}
