package bert

import (
	"cmp"

	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/encoder"
	"github.com/scree-ml/scree/nn"
)

// distilAliases are DistilBERT's names for BERT's fields.
var distilAliases = map[string]string{
	"hidden_size": "dim", "intermediate_size": "hidden_dim", "num_hidden_layers": "n_layers", "num_attention_heads": "n_heads",
	"hidden_act": "activation", "hidden_dropout_prob": "dropout", "attention_probs_dropout_prob": "attention_dropout",
}

func init() {
	models.Register(models.Family{Type: "distilbert", NewNetwork: newDistilBERT, Fields: encoder.Fields(distilAliases, "seq_classif_dropout")})
}

func newDistilBERT(fields models.Config, head models.Head) (*models.Network, error) {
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
	for _, block := range body.Stack.Blocks {
		block.AttentionDropout.P = 0
	}
	names := models.Names{"embeddings": embeddingNames(body), "transformer.layer": body.Stack.Names(func(b *encoder.Block) models.Names {
		return models.Names{
			"attention":     models.Names{"q_lin": b.Attention.Query, "k_lin": b.Attention.Key, "v_lin": b.Attention.Value, "out_lin": b.Attention.Out},
			"sa_layer_norm": b.AttentionNorm, "ffn.lin1": b.Up, "ffn.lin2": b.Down, "output_layer_norm": b.MLPNorm,
		}
	})}
	n, last := c.NewNetwork(body, "distilbert", names, fields, "DistilBert", head), fields.NewClassifier(c.Width, c.InitRange)
	switch head {
	case models.TokenHead:
		n.Head, n.Names["classifier"] = nn.Sequential{nn.NewDropout(c.Dropout), last}, last
	case models.SequenceHead:
		dense := nn.NewLinear(c.Width, c.Width)
		models.InitLinears(dense, c.InitRange)
		n.Head, n.Names["pre_classifier"], n.Names["classifier"] = nn.Sequential{dense, nn.ReLU, nn.NewDropout(own.Dropout), last}, dense, last
	}
	return n, nil
}
