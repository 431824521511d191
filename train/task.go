package train

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"strings"
	"sync"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/models"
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
	// Head, if not empty, has eval and predict give the task the models that were saved with that head.
	// Its jobs must then have Infer, Judge and Predict.
	Head models.Head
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
	// Unit is what a Score counts, if that is not tokens.
	Unit string

	// Head names the modules that model.freeze_body and optimizer.body_lr leave alone.
	Head []string
	// Load finishes an example just before its batch is used, in parallel and while the step before
	// runs, as by decoding an image. Random is nil, except in training.
	Load func(example E, random *rand.Rand) (E, error)
	// Join is given this process's batches of an update, of which some may be empty, before any
	// is scored. It serves a loss that relates each example to those of all the other batches.
	Join func(batches [][]E) ([][]E, error)

	// Infer and Judge, which go together, take the place of Score in validation, for metrics that are no means.
	// The first computes the model's output for each example of a batch, and the second is given all of those.
	Infer func(batch []E) ([][]float32, error)
	Judge func(examples []E, outputs [][]float32) (Report, error)
	// Predict returns what predict prints, as JSON, for an output of Infer.
	Predict func(output []float32) any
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
	erased := Task[any, any]{Name: strings.ToLower(task.Name), Defaults: task.Defaults, Head: task.Head}
	erased.Prepare = func(ctx context.Context, setup Setup, config any) (*Job[any], error) {
		job, err := task.Prepare(ctx, setup, config.(C))
		if err != nil {
			return nil, err
		}
		if job == nil || job.Model == nil || job.Read == nil || job.Score == nil || job.Save == nil {
			return nil, fmt.Errorf("task %q must give a Model, Read, Score and Save", task.Name)
		}
		if (job.Infer == nil) != (job.Judge == nil) || task.Head != "" && (job.Infer == nil || job.Predict == nil) {
			return nil, fmt.Errorf("task %q must give both Infer and Judge, and Predict too if it has a Head", task.Name)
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
