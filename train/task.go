package train

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"sync"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/nn"
)

// A Task is a kind of training that a config can choose with its key "task". C holds
// the task's own config keys, and E is one example. The train command does the rest:
// devices, adapters, the optimizer, batching, processes, checkpoints and metrics.
type Task[C, E any] struct {
	Name string
	// Defaults is a struct, each of whose fields with a yaml tag becomes a section of the config.
	Defaults C
	// Prepare makes the model, on the CPU. An error that is a [*KeyError] is shown with
	// the place where its key was set.
	Prepare func(ctx context.Context, setup Setup, config C) (*Job[E], error)
}

// A Job is a task that is ready for its data. Model, Read, Score and Save are required.
type Job[E any] struct {
	Model nn.Module
	// Read makes examples of the files of data.train, and of data.val.
	Read func(ctx context.Context, files *data.Files) (*Examples[E], error)
	// Score gives a batch's loss, and the metrics that validation reports beside it.
	Score func(batch []E) Score
	// Save fills the output's folder model/.
	Save func(folder string) error

	// SaveAdapter fills adapter/, if the run has model.lora.
	SaveAdapter func(folder string, lora nn.LoRAConfig) error
	// Identity holds, by config key, what must not change when a run is resumed.
	// The data need not be in it.
	Identity map[string]string
	// Sample returns some output of the model, after each validation and at the end.
	// The examples are the held-out ones, if there are any.
	Sample func(ctx context.Context, examples data.Dataset[E]) (string, error)
	// SampleFirst has Sample called before training too.
	SampleFirst bool

	// Describe adds to a checkpoint's folder what it needs to be loaded as a model.
	Describe func(folder string) error
	// BaseStamp is that of [Checkpoints].
	BaseStamp string
	// Whole names modules that must train in full even with model.lora, as a new head must.
	Whole []string
	// State is a module of the task's own variables, which checkpoints keep.
	State nn.Module
	// Begin is called before the first step of a run, and not when one is resumed.
	Begin func(ctx context.Context) error
	// StepMetrics has the metrics of Score logged for every step, and not only for validation.
	StepMetrics bool
	// Show gives an example as the model sees it, for a dry run. Length gives its size, by which a step's memory is foreseen.
	Show   func(example E) string
	Length func(example E) int
}

// A KeyError is a fault in the value of a config key, such as "data.seq_len".
type KeyError struct {
	Key string
	Err error
}

// Error names the key and the fault.
func (e *KeyError) Error() string { return e.Key + ": " + e.Err.Error() }

// Unwrap returns the fault.
func (e *KeyError) Unwrap() error { return e.Err }

var tasks = struct {
	sync.Mutex
	byName map[string]Task[any, any]
}{byName: make(map[string]Task[any, any])}

// Register makes a task known to the train command. It panics if C is not a struct.
func Register[C, E any](task Task[C, E]) {
	if reflect.TypeFor[C]().Kind() != reflect.Struct {
		panic(fmt.Sprintf("the config of task %q is not a struct", task.Name))
	}
	erased := Task[any, any]{Name: strings.ToLower(task.Name), Defaults: task.Defaults}
	erased.Prepare = func(ctx context.Context, setup Setup, config any) (*Job[any], error) {
		job, err := task.Prepare(ctx, setup, config.(C))
		if err != nil {
			return nil, err
		}
		if job == nil || job.Model == nil || job.Read == nil || job.Score == nil || job.Save == nil {
			return nil, fmt.Errorf("task %q must give a Model, Read, Score and Save", task.Name)
		}
		return job.erase(), nil
	}
	tasks.Lock()
	defer tasks.Unlock()
	tasks.byName[erased.Name] = erased
}

// Tasks returns the registered tasks by name, with their types erased.
func Tasks() map[string]Task[any, any] {
	tasks.Lock()
	defer tasks.Unlock()
	return maps.Clone(tasks.byName)
}

func (j *Job[E]) erase() *Job[any] {
	erased := &Job[any]{Model: j.Model, Save: j.Save, SaveAdapter: j.SaveAdapter, Identity: j.Identity}
	erased.SampleFirst, erased.Describe, erased.Whole = j.SampleFirst, j.Describe, j.Whole
	erased.State, erased.Begin, erased.StepMetrics = j.State, j.Begin, j.StepMetrics
	erased.Show, erased.Length, erased.BaseStamp = eraseArgument(j.Show), eraseArgument(j.Length), j.BaseStamp
	erased.Read = func(ctx context.Context, files *data.Files) (*Examples[any], error) {
		examples, err := j.Read(ctx, files)
		if err != nil {
			return nil, err
		}
		return examples.erase(), nil
	}
	erased.Score = func(batch []any) Score {
		typed := make([]E, len(batch))
		for i, example := range batch {
			typed[i], _ = example.(E) // nil is a value of an interface type
		}
		return j.Score(typed)
	}
	if j.Sample != nil {
		erased.Sample = func(ctx context.Context, examples data.Dataset[any]) (string, error) {
			return j.Sample(ctx, recast[any, E]{examples})
		}
	}
	return erased
}

func eraseArgument[E, R any](f func(E) R) func(any) R {
	if f == nil {
		return nil
	}
	return func(example any) R {
		typed, _ := example.(E) // nil is a value of an interface type
		return f(typed)
	}
}
