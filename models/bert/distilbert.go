package bert

import (
	"cmp"

	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/block"
	"github.com/scree-ml/scree/models/encoder"
	"github.com/scree-ml/scree/nn"
)

// distilAliases are DistilBERT's names for BERT's fields.
var distilAliases = map[string]string{
	"hidden_size": "dim", "intermediate_size": "hidden_dim", "num_hidden_layers": "n_layers", "num_attention_heads": "n_heads",
	"hidden_act": "activation", "hidden_dropout_prob": "dropout", "attention_probs_dropout_prob": "attention_dropout",
}

func init() {
	register(models.Family{Type: "distilbert", New: newDistilBERT, Fields: encoder.Fields(distilAliases, "seq_classif_dropout")})
}

func newDistilBERT(fields models.Config, kind models.Kind) (models.Model, error) {
	c := encoder.Base()
	c.Layers, c.Vocabulary, c.Positions, c.Padding, c.Dropout, c.AttentionDropout = 6, 30522, 512, new(0), 0.1, 0.1
	own := struct {
		Dropout    float64 `json:"seq_classif_dropout"`
		Sinusoidal bool    `json:"sinusoidal_pos_embds"`
	}{Dropout: 0.2}
	if err := cmp.Or(c.Read(fields, distilAliases), fields.Decode(&own)); err != nil {
		return nil, err
	}
	if own.Sinusoidal {
		return nil, &models.FieldError{Field: "sinusoidal_pos_embds", Reason: "true is not supported"}
	}
	c.Types, c.Eps = 0, 1e-12
	body := c.NewText()
	blocks := encoder.BlockNames(body.Stack, func(b *block.Block, a block.Attention, mlp *block.MLP) models.Names {
		b.MixerDropout = nil
		return models.Names{
			"attention":     models.Names{"q_lin": a.Query, "k_lin": a.Key, "v_lin": a.Value, "out_lin": a.Out},
			"sa_layer_norm": b.MixerNorm, "ffn.lin1": mlp.Up, "ffn.lin2": mlp.Down, "output_layer_norm": b.FeedForwardNorm,
		}
	})
	names := models.Names{"distilbert": models.Names{"embeddings": embeddingNames(body), "transformer.layer": blocks}}
	head, last := models.Head(nil), fields.NewClassifier(c.Width, c.InitRange)
	switch kind {
	case models.TokenClassifier:
		head, names["classifier"] = models.Head{nn.NewDropout(c.Dropout), last}, last
	case models.SequenceClassifier:
		dense := nn.NewLinear(c.Width, c.Width)
		models.InitLinears(dense, c.InitRange)
		head, names["pre_classifier"], names["classifier"] = models.Head{dense, nn.ReLU, nn.NewDropout(own.Dropout), last}, dense, last
	}
	return models.Assemble(names, body, head, c.Info(body, "distilbert", fields, "DistilBert", kind)), nil
}
