package train

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/scree-ml/scree/internal/atomicfile"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// Checkpoints says where and how often a [Loop] saves all that it needs to go on
// bit for bit: the model, the optimizer, the data's position, and the state of
// the generator that [tensor.Seed] seeds. It also saves after the last step, and
// when its context ends.
type Checkpoints struct {
	// Folder gets a folder step-N for each, which appears whole or not at all.
	Folder string
	// Every is the number of steps between them; 0 saves only at the end.
	Every int
	// Keep is how many of the latest stay, beside the one with the least validation
	// loss; 0 means 2.
	Keep int
	// Position, if not nil, is saved and restored. Point it at the Position of the
	// loader that gives the batches.
	Position *int
	// Identity describes the run. Resuming is refused if an entry has changed.
	Identity map[string]string
	// BeforeSave, if not nil, is called before each is written, to flush logs that
	// it must not outlive. An error ends the loop.
	BeforeSave func() error
}

const (
	formatVersion = 1
	stateFile     = "state.json"
	modelFile     = "model.safetensors"
	optimizerFile = "optimizer.safetensors"
)

type savedState struct {
	Version     int               `json:"format_version"`
	Step        int               `json:"step"`
	Position    int               `json:"position"`
	Seed        uint64            `json:"rng_seed"`
	Draws       uint64            `json:"rng_draws"`
	ValLoss     *float64          `json:"val_loss,omitempty"`
	Identity    map[string]string `json:"identity"`
	Checksums   map[string]uint32 `json:"crc32c"`                // by file name; state.json's is computed with its own entry left out
	Unvalidated *Metrics          `json:"unvalidated,omitempty"` // the step, if its validation was interrupted
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (s savedState) checksum() uint32 {
	s.Checksums = maps.Clone(s.Checksums)
	delete(s.Checksums, stateFile)
	encoded, _ := json.Marshal(s) // its floats are finite
	return crc32.Checksum(encoded, castagnoli)
}

func checksumFile(path string) (uint32, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	sum := crc32.New(castagnoli)
	_, err = io.Copy(sum, file)
	return sum.Sum32(), errors.Join(err, file.Close())
}

func (c *Checkpoints) folderOf(step int) string {
	return filepath.Join(c.Folder, fmt.Sprint("step-", step))
}

// steps returns those that have a folder, latest first.
func (c *Checkpoints) steps() (steps []int) {
	entries, _ := os.ReadDir(c.Folder) // there is none before the first
	for _, entry := range entries {
		if step, err := strconv.Atoi(strings.TrimPrefix(entry.Name(), "step-")); err == nil && filepath.Base(c.folderOf(step)) == entry.Name() {
			steps = append(steps, step)
		}
	}
	slices.SortFunc(steps, func(a, b int) int { return b - a })
	return steps
}

func (c *Checkpoints) readState(step int) (s savedState, err error) {
	encoded, err := os.ReadFile(filepath.Join(c.folderOf(step), stateFile))
	if err == nil {
		err = json.Unmarshal(encoded, &s)
	}
	return s, err
}

func (l *Loop[B]) save(valLoss *float64) error {
	c := l.Checkpoints
	if l.Optimizer.Processes.Rank() > 0 {
		return l.Optimizer.Save("") // which only sends its share to the first
	}
	if c.BeforeSave != nil {
		if err := c.BeforeSave(); err != nil {
			return err
		}
	}
	s := savedState{
		Version: formatVersion, Step: l.Optimizer.Steps(), Position: *cmp.Or(c.Position, new(int)), ValLoss: valLoss,
		Unvalidated: l.unvalidated, Identity: c.Identity, Checksums: make(map[string]uint32),
	}
	s.Seed, s.Draws = tensor.SharedRNG().State()
	err := atomicfile.WriteFolder(c.folderOf(s.Step), func(folder string) (err error) {
		if err := nn.Save(l.Model, filepath.Join(folder, modelFile)); err != nil {
			return err
		}
		if err := l.Optimizer.Save(filepath.Join(folder, optimizerFile)); err != nil {
			return err
		}
		for _, name := range []string{modelFile, optimizerFile} {
			s.Checksums[name], err = checksumFile(filepath.Join(folder, name))
			if err != nil {
				return err
			}
		}
		s.Checksums[stateFile] = s.checksum()
		encoded, _ := json.MarshalIndent(s, "", "  ")
		return atomicfile.WriteBytes(filepath.Join(folder, stateFile), append(encoded, '\n'))
	})
	if err != nil {
		return fmt.Errorf("saving %s (earlier checkpoints are intact): %w", c.folderOf(s.Step), err)
	}
	return c.prune(s.Step)
}

// prune leaves alone any that are ahead of latest: they are damaged, and will be replaced.
func (c *Checkpoints) prune(latest int) error {
	steps := slices.DeleteFunc(c.steps(), func(step int) bool { return step > latest })
	var best savedState
	for _, step := range steps {
		if s, err := c.readState(step); err == nil && s.ValLoss != nil && (best.ValLoss == nil || *s.ValLoss < *best.ValLoss) {
			best = s
		}
	}
	for _, step := range steps[min(max(cmp.Or(c.Keep, 2), 1), len(steps)):] {
		if step != best.Step {
			if err := atomicfile.RemoveFolder(c.folderOf(step)); err != nil {
				return err
			}
		}
	}
	return nil
}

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
		if err := nn.Load(l.Model, filepath.Join(folder, modelFile)); err != nil {
			return damaged, err
		}
		*cmp.Or(c.Position, new(int)), l.unvalidated = s.Position, s.Unvalidated
		tensor.SharedRNG().SetState(s.Seed, s.Draws)
		return damaged, l.Optimizer.Load(filepath.Join(folder, optimizerFile))
	}
	return damaged, nil
}

func (s savedState) verify(folder string) error {
	if s.checksum() != s.Checksums[stateFile] {
		return fmt.Errorf("%s does not match its checksum", stateFile)
	}
	for _, name := range []string{modelFile, optimizerFile} {
		if sum, err := checksumFile(filepath.Join(folder, name)); err != nil || sum != s.Checksums[name] {
			return cmp.Or(err, fmt.Errorf("%s does not match its checksum", name))
		}
	}
	return nil
}
