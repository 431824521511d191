package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/scree-ml/scree/internal/atomicfile"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/train"
)

const (
	metricsFile = "metrics.jsonl"
	modelFolder = "model"
)

func checkOutput(folder string) error {
	for _, name := range []string{metricsFile, modelFolder, "checkpoints"} {
		if _, err := os.Lstat(filepath.Join(folder, name)); err == nil {
			return fmt.Errorf("%s already holds a run (it has %s); remove it, or choose another folder with -set output=FOLDER", folder, name)
		}
	}
	return nil
}

// A metricsLog is a run's metrics.jsonl. Creating it claims the output folder.
type metricsLog struct {
	file  *os.File
	empty bool
}

func createMetrics(folder string) (*metricsLog, error) {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(folder, metricsFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, err
	}
	return &metricsLog{file, true}, nil
}

func (l *metricsLog) write(m train.Metrics, lr float64) error {
	l.empty = false
	return json.NewEncoder(l.file).Encode(struct {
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

// close gives the folder back if the run never made a step.
func (l *metricsLog) close() error {
	if err := l.file.Close(); err != nil || !l.empty {
		return err
	}
	return os.Remove(l.file.Name())
}

func (j *job) saveModel() error {
	return atomicfile.WriteFolder(filepath.Join(j.Output, modelFolder), func(folder string) error {
		if err := models.Save(j.model, folder); err != nil {
			return err
		}
		return j.tokenizer.Save(folder)
	})
}
