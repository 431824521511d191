// Package pretrained joins a network with all that its folder says about its inputs
// and outputs. It serves package pipeline, and the tasks classify, tag and embed.
package pretrained

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/scree-ml/scree/data/image"
	"github.com/scree-ml/scree/data/tokenizer"
	"github.com/scree-ml/scree/models"
)

// A Model is safe for concurrent use while its network does not change.
type Model struct {
	Network *models.Network
	Head    models.Head
	Labels  []string

	// It has a Tokenizer or Images. Limit is the most tokens in a text.
	Tokenizer *tokenizer.Tokenizer
	Limit     int
	Images    *image.Processor
	Sentences Sentences
}

// HeadOf returns the head that a model was saved with. That of a sentence-transformers folder is none.
func HeadOf(ctx context.Context, name string) (models.Head, error) {
	_, head, err := models.Inspect(ctx, name, nil)
	if err != nil || head != models.LanguageHead {
		return head, err
	}
	path, err := find(ctx, name, modulesFile)
	if path != "" {
		head = models.NoHead
	}
	return head, err
}

// Complete adds to a network what is in its folder, if it is from one. Only a network of text asks for a tokenizer.
func Complete(ctx context.Context, network *models.Network, head models.Head, from string, loadTokenizer func() (*tokenizer.Tokenizer, error)) (m *Model, err error) {
	m = &Model{Network: network, Head: head}
	if m.Labels, err = network.Config.Labels(); err != nil {
		return nil, err
	}
	if network.Vocabulary == 0 {
		return m, m.addImages(ctx, from)
	}
	if m.Tokenizer, err = loadTokenizer(); err != nil {
		return nil, err
	}
	var settings struct {
		Limit float64 `json:"model_max_length"`
	}
	_ = json.Unmarshal(m.Tokenizer.Files()["tokenizer_config.json"], &settings) // it need not have one
	m.Limit = int(min(cmp.Or(max(settings.Limit, 0), float64(network.Positions)), float64(network.Positions)))
	switch modelType := network.Config["model_type"]; {
	case head == models.NoHead:
		err = m.addSentences(ctx, from)
	case head == models.TokenHead && (len(network.Fresh) > 0 || from == "" || modelType == "roberta" || modelType == "gpt2"):
		m.Tokenizer, err = m.Tokenizer.With(tokenizer.Changes{PrefixSpace: true})
	}
	return m, err
}

func (m *Model) addImages(ctx context.Context, from string) (err error) {
	side := m.Network.Side
	if from == "" {
		m.Images, err = image.NewProcessor(cmp.Or(side, 224))
	} else {
		m.Images, err = image.Load(ctx, from)
	}
	if err == nil && side != 0 && (m.Images.Size.X != side || m.Images.Size.Y != side) {
		return fmt.Errorf("%s: its preprocessor makes images of %v, and its image_size is %d", from, m.Images.Size, side)
	}
	return err
}

// SaveInputs writes all but the network's own files.
func (m *Model) SaveInputs(folder string) error {
	if m.Images != nil {
		return m.Images.Save(folder)
	}
	t := m.Tokenizer
	if named := t.NamedTokens(); named["pad_token"] == "" && m.Network.Pooling == "lasttoken" && named["eos_token"] != "" { // Python's batches need one
		var err error
		if t, err = t.With(tokenizer.Changes{Padding: named["eos_token"]}); err != nil {
			return err
		}
	}
	if err := t.Save(folder); err != nil || m.Head != models.NoHead {
		return err
	}
	return m.saveSentences(folder)
}

// CheckTrained refuses for inference a network that has random weights.
func CheckTrained(network *models.Network, name string) error {
	if len(network.Fresh) > 0 {
		return fmt.Errorf("%s has no weights for %s, so it must be fine-tuned for this task first", name, strings.Join(network.Fresh, ", "))
	}
	return nil
}
