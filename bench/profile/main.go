// Command profile prints how the time of a GPT-2 training step divides among
// operations, on random weights.
package main

import (
	"flag"
	"fmt"
	"log"

	"github.com/scree-ml/scree/models/gpt2"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/tensor"
)

func main() {
	config := gpt2.DefaultConfig()
	flag.IntVar(&config.Layers, "layers", config.Layers, "the number of blocks")
	flag.IntVar(&config.Width, "width", config.Width, "the model's width")
	flag.IntVar(&config.Heads, "heads", config.Heads, "the number of heads")
	flag.IntVar(&config.Vocabulary, "vocabulary", config.Vocabulary, "the number of tokens")
	batch, length := flag.Int("batch", 4, "rows in a batch"), flag.Int("length", 256, "tokens in a row")
	steps, dropout := flag.Int("steps", 2, "steps to profile, after one of warm-up"), flag.Float64("dropout", 0, "every dropout")
	flag.Parse()
	config.AttentionDropout, config.EmbeddingDropout, config.ResidualDropout = *dropout, *dropout, *dropout

	model, err := gpt2.New(config)
	if err != nil {
		log.Fatal(err)
	}
	optimizer := optim.NewAdamW(nn.Params(model), optim.AdamWConfig{LR: 1e-4})
	optimizer.ClipNorm = 1
	step := func() {
		text := tensor.SharedRNG().Integers(0, int64(config.Vocabulary), *batch, *length+1)
		if err := optimizer.Minimize(nn.CrossEntropy(model.Forward(text.Narrow(1, 0, *length)), text.Narrow(1, 1, *length))); err != nil {
			log.Fatal(err)
		}
	}
	step()
	fmt.Print(tensor.Profile(func() {
		for range *steps {
			step()
		}
	}))
}
