package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/dist"
	"github.com/scree-ml/scree/internal/atomicfile"
	"github.com/scree-ml/scree/models"
)

const (
	metricsFile       = "metrics.jsonl"
	modelFolder       = "model"
	adapterFolder     = "adapter"
	checkpointsFolder = "checkpoints"
)

// checkOutput refuses to write over a run or, when resuming, over a model that
// no run of ours made.
func checkOutput(folder string, resume bool) error {
	if info, err := os.Stat(filepath.Join(folder, metricsFile)); err == nil && (resume || info.Size() > 0) {
		if resume {
			return nil
		}
		return fmt.Errorf("%s already holds a run; continue it with -resume, remove it, or choose another folder with -set output=FOLDER", folder)
	}
	for _, name := range []string{modelFolder, adapterFolder, checkpointsFolder} {
		if _, err := os.Lstat(filepath.Join(folder, name)); err == nil {
			return fmt.Errorf("%s already holds a run (it has %s, but no %s to -resume from); remove it, or choose another folder with -set output=FOLDER",
				folder, name, metricsFile)
		}
	}
	return nil
}

// claimOutput holds a run's folder against other runs.
func claimOutput(folder string, resume bool) (*flock.Flock, error) {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(folder, ".lock"))
	if locked, err := lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, fmt.Errorf("another run is using %s", folder)
	}
	if err := checkOutput(folder, resume); err != nil { // again, now that nobody else can start one
		return nil, errors.Join(err, lock.Unlock())
	}
	atomicfile.RemoveLeftovers(folder)
	atomicfile.RemoveLeftovers(filepath.Join(folder, checkpointsFolder))
	return lock, nil
}

func (j *job) saveConfig() error {
	resolved, err := j.Resolved()
	if err != nil {
		return err
	}
	return atomicfile.WriteBytes(filepath.Join(j.Output, "resolved.yaml"), resolved)
}

func describeCorpus(corpus *data.Corpus, examples data.Dataset[data.Sequence]) string {
	return fmt.Sprintf("%d examples from %d tokens with checksum %08x", examples.Len(), len(corpus.Tokens), corpus.Checksum)
}

// agree refuses processes whose config or data differ. Data is compared by its
// content, since machines may keep it in different places.
func (j *job) agree(processes *dist.Group) error {
	facts := j.Values()
	delete(facts, "data.val")
	if maps.Copy(facts, j.identity()); j.heldOut != nil {
		facts["data.val"] = describeCorpus(j.heldOut, j.validation)
	}
	return processes.Agree(facts)
}

// identity is what must not change when a run is resumed.
func (j *job) identity() map[string]string {
	identity := map[string]string{
		"data.train":     describeCorpus(j.corpus, j.training),
		"data.seq_len":   fmt.Sprint(j.Data.SeqLen),
		"data.shuffle":   fmt.Sprint(j.Data.Shuffle),
		"train.seed":     fmt.Sprint(j.Train.Seed),
		"optimizer.name": j.Optimizer.Name,
		"model.from":     fmt.Sprintf("%q", j.Model.From),
		"model.lora":     fmt.Sprintf("%+v", j.Model.LoRA),
	}
	for field, value := range j.model.Info().Config {
		encoded, _ := json.Marshal(value) // Decode has encoded it before
		identity["model.config."+field] = string(encoded)
	}
	return identity
}

func (j *job) saveModel() error {
	if j.lora != nil {
		err := atomicfile.WriteFolder(filepath.Join(j.Output, adapterFolder), func(folder string) error {
			return models.SaveAdapter(j.model, folder, *j.lora, j.Model.From)
		})
		if err != nil {
			return err
		}
	}
	return atomicfile.WriteFolder(filepath.Join(j.Output, modelFolder), func(folder string) error {
		if err := models.Save(j.model, folder); err != nil {
			return err
		}
		return j.tokenizer.Save(folder)
	})
}
