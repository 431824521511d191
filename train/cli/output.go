package cli

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/scree-ml/scree/internal/atomicfile"
	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/train"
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

// An output is a run's folder, held against other runs.
type output struct {
	lock    *flock.Flock
	metrics *os.File
}

func claimOutput(folder string, resume bool) (*output, error) {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return nil, err
	}
	o := &output{lock: flock.New(filepath.Join(folder, ".lock"))}
	if locked, err := o.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, fmt.Errorf("another run is using %s", folder)
	}
	err := checkOutput(folder, resume) // again, now that nobody else can start one
	if err == nil {
		o.metrics, err = os.OpenFile(filepath.Join(folder, metricsFile), os.O_RDWR|os.O_CREATE, 0o666)
	}
	if err != nil {
		return nil, errors.Join(err, o.lock.Unlock())
	}
	atomicfile.RemoveLeftovers(folder)
	atomicfile.RemoveLeftovers(filepath.Join(folder, checkpointsFolder))
	return o, nil
}

// rewind drops the metrics of the steps that will be made again.
func (o *output) rewind(steps int) error {
	content, err := io.ReadAll(o.metrics)
	if err != nil {
		return err
	}
	kept := int64(0)
	for line := range bytes.Lines(content) {
		if steps--; steps < 0 || !bytes.HasSuffix(line, []byte("\n")) {
			break
		}
		kept += int64(len(line))
	}
	_, err = o.metrics.Seek(kept, io.SeekStart)
	return errors.Join(err, o.metrics.Truncate(kept))
}

func (o *output) write(m train.Metrics, lr float64) error {
	return json.NewEncoder(o.metrics).Encode(struct {
		Step         int      `json:"step"`
		Loss         float64  `json:"loss"`
		LR           float64  `json:"lr"`
		GradNorm     float64  `json:"grad_norm"`
		StepMS       float64  `json:"step_ms"`
		TokensPerSec float64  `json:"tokens_per_sec"`
		ValLoss      *float64 `json:"val_loss,omitempty"`
	}{m.Step, m.Loss, lr, m.GradNorm, m.Duration.Seconds() * 1e3, tokensPerSecond(m), m.ValLoss})
}

// tokensPerSecond allows for a clock too coarse to see the step.
func tokensPerSecond(m train.Metrics) float64 {
	return float64(m.Count) / max(m.Duration.Seconds(), 1e-6)
}

func (o *output) close() error {
	return errors.Join(o.metrics.Sync(), o.metrics.Close(), o.lock.Unlock())
}

// identity is what must not change when a run is resumed.
func (j *job) identity() map[string]string {
	identity := map[string]string{
		"data.train":     fmt.Sprintf("%d tokens with hash %.6x", len(j.training.Tokens), sha256.Sum256(dtype.Bytes(j.training.Tokens))),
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
			return models.SaveAdapter(j.model, *j.lora, j.Model.From, folder)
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
