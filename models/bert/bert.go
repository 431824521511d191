// Package bert registers BERT and its close kin with package models: the model
// types "bert", "roberta", "xlm-roberta" and "distilbert".
package bert

import (
	"cmp"

	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/encoder"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

func init() {
	for modelType, f := range map[string]family{
		"bert":        {class: "Bert", prefix: "bert", vocabulary: 30522},
		"roberta":     {class: "Roberta", prefix: "roberta", vocabulary: 50265, padding: 1},
		"xlm-roberta": {class: "XLMRoberta", prefix: "roberta", vocabulary: 30522, padding: 1},
	} {
		models.Register(models.Family{Type: modelType, NewNetwork: f.build, Fields: encoder.Fields(nil)})
	}
}

type family struct {
	class, prefix       string
	vocabulary, padding int // the defaults
}

func (f family) build(fields models.Config, head models.Head) (*models.Network, error) {
	c := encoder.Base()
	c.Vocabulary, c.Positions, c.Types, c.Padding, c.Dropout, c.AttentionDropout = f.vocabulary, 512, 2, &f.padding, 0.1, 0.1
	var own struct {
		Dropout *float64 `json:"classifier_dropout"`
	}
	if err := cmp.Or(c.Read(fields, nil), fields.Decode(&own)); err != nil {
		return nil, err
	}
	body, isRoberta := c.NewText(), f.prefix == "roberta"
	if isRoberta {
		body.FirstPosition = *cmp.Or(c.Padding, new(1)) + 1
	}
	names := models.Names{"embeddings": embeddingNames(body), "encoder.layer": body.Stack.Names(blockNames)}
	n := c.NewNetwork(body, f.prefix, names, fields, f.class, head)

	dense, dropout, last := nn.NewLinear(c.Width, c.Width), nn.NewDropout(*cmp.Or(own.Dropout, &c.Dropout)), fields.NewClassifier(c.Width, c.InitRange)
	models.InitLinears(dense, c.InitRange)
	switch {
	case head == models.NoHead:
		names["pooler"] = unusedPooler{tensor.NewState(dense.Weight.Value()), tensor.NewState(dense.Bias.Value())}
	case head == models.TokenHead:
		n.Head, n.Names["classifier"] = nn.Sequential{dropout, last}, last
	case isRoberta:
		n.Head, n.Names["classifier"] = nn.Sequential{dropout, dense, nn.Tanh, dropout, last}, models.Names{"dense": dense, "out_proj": last}
	default:
		n.Head, n.Names["classifier"], names["pooler.dense"] = nn.Sequential{dense, nn.Tanh, dropout, last}, last, dense
	}
	return n, nil
}

// An unusedPooler is saved with a model that has no head, since transformers looks for it there.
type unusedPooler struct {
	Weight *tensor.Variable `nn:"dense.weight,buffer"`
	Bias   *tensor.Variable `nn:"dense.bias,buffer"`
}

func embeddingNames(t *encoder.Text) models.Names {
	return models.Names{"word_embeddings": t.Tokens, "position_embeddings": t.Positions, "token_type_embeddings": t.Types, "LayerNorm": t.Norm}
}

func blockNames(b *encoder.Block) models.Names {
	return models.Names{
		"attention.self":     models.Names{"query": b.Attention.Query, "key": b.Attention.Key, "value": b.Attention.Value},
		"attention.output":   models.Names{"dense": b.Attention.Out, "LayerNorm": b.AttentionNorm},
		"intermediate.dense": b.Up,
		"output":             models.Names{"dense": b.Down, "LayerNorm": b.MLPNorm},
	}
}
