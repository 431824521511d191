package train

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/dist"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/tensor"
)

// Setup holds the config keys that all tasks share, and that each interprets. A key that was not set is zero.
type Setup struct {
	From      string        // model.from
	Type      string        // model.type
	Config    models.Config // model.config
	Tokenizer string        // tokenizer
	SeqLen    int           // data.seq_len
	Seed      uint64        // train.seed
	Files     []*data.Files // data.train and data.val

	Columns      map[string]string // data.columns, which the files already honour
	AsChat       bool              // data.as_chat
	ChatTemplate string            // data.chat_template
	Overlong     string            // data.overlong
	Frozen       tensor.Format     // model.frozen, or "" for f32. The command applies it to what a task has left
	SaveDType    tensor.DType      // model.save_dtype
	Processes    *dist.Group       // nil without a launcher
	StepExamples int               // in one update, of all the processes
	Use          Use
}

// A Use is what a task is prepared for. Only a task that has a Head is given any but Training.
type Use int

// The uses. For Predicting, rows need no answers.
const (
	Training Use = iota
	Evaluating
	Predicting
)

// LoadTokenizer returns the tokenizer that is named, or else the model's own. The
// alphabet of "chars" is that of the files.
func (s Setup) LoadTokenizer(ctx context.Context) (*data.Tokenizer, error) {
	name := cmp.Or(s.Tokenizer, s.From)
	switch strings.ToLower(name) {
	case "":
		return nil, errors.New("a new model needs one: bytes, chars, a folder or a hub name")
	case "bytes":
		return data.ByteTokenizer(), nil
	case "chars":
		if s.Files == nil {
			return nil, errors.New("the ids of chars depend on the training text; use the tokenizer that was saved with the model")
		}
		return data.CharTokenizer(ctx, s.Files...)
	}
	return data.LoadTokenizer(ctx, name)
}
