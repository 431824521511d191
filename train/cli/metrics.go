package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/internal/tensorboard"
)

// A record is a line of metrics.jsonl.
type record struct {
	Step         int      `json:"step"`
	Loss         float64  `json:"loss"`
	LR           float64  `json:"lr"`
	GradNorm     float64  `json:"grad_norm"`
	StepMS       float64  `json:"step_ms"`
	TokensPerSec float64  `json:"tokens_per_sec"`
	ValLoss      *float64 `json:"val_loss,omitempty"`
}

func newRecord(m train.Metrics, lr float64) record {
	seconds := max(m.Duration.Seconds(), 1e-6) // the clock may be too coarse to see a step
	return record{m.Step, m.Loss, lr, m.GradNorm, seconds * 1e3, float64(m.Count) / seconds, m.ValLoss}
}

func (r record) events(at time.Time) (events []byte) {
	for name, value := range map[string]*float64{
		"loss": &r.Loss, "lr": &r.LR, "grad_norm": &r.GradNorm, "tokens_per_sec": &r.TokensPerSec, "val_loss": r.ValLoss,
	} {
		if value != nil {
			events = append(events, tensorboard.Scalar(at, r.Step, name, *value)...)
		}
	}
	return events
}

// A metricsLog keeps metrics.jsonl, and the event file and plot that follow from it.
type metricsLog struct {
	folder        string
	lines, events *os.File
	records       []record
	plotted       time.Time
}

// openMetrics keeps the first steps, and drops those that will be made again.
func openMetrics(folder string, steps int) (*metricsLog, error) {
	lines, err := os.OpenFile(filepath.Join(folder, metricsFile), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, err
	}
	l := &metricsLog{folder: folder, lines: lines, plotted: time.Now()}
	if err := l.rewind(steps); err != nil {
		return nil, errors.Join(err, lines.Close())
	}
	return l, nil
}

func (l *metricsLog) rewind(steps int) error {
	content, err := io.ReadAll(l.lines)
	if err != nil {
		return err
	}
	kept, events := 0, tensorboard.Header()
	for line := range bytes.Lines(content) {
		var r record
		if json.Unmarshal(line, &r) != nil || r.Step > steps {
			break
		}
		kept, l.records, events = kept+len(line), append(l.records, r), append(events, r.events(time.Now())...)
	}
	if err := os.Truncate(l.lines.Name(), int64(kept)); err != nil {
		return err
	}
	if l.events, err = os.Create(filepath.Join(l.folder, "events.out.tfevents.scree")); err != nil {
		return err
	}
	_, err = l.events.Write(events)
	return err
}

func (l *metricsLog) add(r record) error {
	const plotEvery = 20 * time.Second
	l.records = append(l.records, r)
	_, err := l.events.Write(r.events(time.Now()))
	if err = errors.Join(err, json.NewEncoder(l.lines).Encode(r)); err != nil || time.Since(l.plotted) < plotEvery {
		return err
	}
	return l.plot()
}

func (l *metricsLog) close() error { return errors.Join(l.plot(), l.events.Close(), l.lines.Close()) }
