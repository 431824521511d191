// Package pipeline classifies, tags and embeds with a trained model, in a program of your own.
//
// It knows BERT, RoBERTa, XLM-R, DistilBERT, ModernBERT, ViT and ResNet. For a
// decoder, also import its family's package.
package pipeline

import (
	"context"
	"errors"
	"fmt"
	"image"

	pictures "github.com/scree-ml/scree/data/image"
	"github.com/scree-ml/scree/data/tokenizer"
	"github.com/scree-ml/scree/internal/parallel"
	"github.com/scree-ml/scree/internal/pretrained"
	"github.com/scree-ml/scree/models"
	_ "github.com/scree-ml/scree/models/bert"       // registers its model types
	_ "github.com/scree-ml/scree/models/modernbert" // registers its model type
	_ "github.com/scree-ml/scree/models/resnet"     // registers its model types
	_ "github.com/scree-ml/scree/models/vit"        // registers its model type
	"github.com/scree-ml/scree/nn"
)

// A Pipeline is a model with its tokenizer or image processor. Any number of goroutines may use it at once.
// A text that is longer than the model's limit is cut to it, except for tagging.
type Pipeline struct{ model *pretrained.Model }

// Load reads a Hugging Face or sentence-transformers folder, a run's output folder, an adapter or a hub name.
// A model that has no head embeds.
func Load(ctx context.Context, name string) (*Pipeline, error) {
	head, err := pretrained.HeadOf(ctx, name)
	if err != nil {
		return nil, err
	}
	if head == models.LanguageHead {
		return nil, fmt.Errorf("%s is a language model; package textgen runs those", name)
	}
	network, err := models.LoadNetwork(ctx, name, head, nil, models.LoadOptions{})
	if err != nil {
		return nil, err
	}
	if err := errors.Join(pretrained.CheckTrained(network, name), nn.Merge(network)); err != nil {
		return nil, err
	}
	nn.Inference(network)
	model, err := pretrained.Complete(ctx, network, head, name, func() (*tokenizer.Tokenizer, error) { return tokenizer.Load(ctx, name) })
	if err != nil {
		return nil, err
	}
	return &Pipeline{model}, nil
}

// Network returns the model itself, as for [nn.ToDevice].
func (p *Pipeline) Network() *models.Network { return p.model.Network }

// A Class is what a classifier makes of one input.
type Class struct {
	Label  string             // the likeliest
	Scores map[string]float64 // the probability of each label
	// Logits has one for each of the model's labels. That of a regression is its value.
	Logits []float32
}

// Classify returns the class of each text.
func (p *Pipeline) Classify(ctx context.Context, texts ...string) ([]Class, error) {
	return p.classes(p.texts(ctx, models.SequenceHead, len(texts), func(i int) []string { return texts[i : i+1] }))
}

// ClassifyPairs is Classify for pairs of texts, such as a query and a passage.
func (p *Pipeline) ClassifyPairs(ctx context.Context, pairs ...[2]string) ([]Class, error) {
	return p.classes(p.texts(ctx, models.SequenceHead, len(pairs), func(i int) []string { return pairs[i][:] }))
}

// ClassifyImages is Classify for pictures, which package data/image can decode.
func (p *Pipeline) ClassifyImages(ctx context.Context, images ...image.Image) ([]Class, error) {
	if p.model.Images == nil {
		return nil, errors.New("the model takes text, and not images")
	}
	return p.classes(p.run(ctx, len(images), func(i int) (in pretrained.Input, err error) {
		in.Pixels, err = p.model.Images.Pixels(images[i], pictures.Augmentation{})
		return in, err
	}))
}

// Embed returns the vector of each text.
func (p *Pipeline) Embed(ctx context.Context, texts ...string) ([][]float32, error) {
	return p.texts(ctx, models.NoHead, len(texts), func(i int) []string { return texts[i : i+1] })
}

// Tag returns the tag of each word of a sentence.
func (p *Pipeline) Tag(ctx context.Context, words ...string) ([]string, error) {
	if err := p.check(models.TokenHead); err != nil || len(words) == 0 {
		return nil, err
	}
	outputs, err := p.run(ctx, 1, func(int) (pretrained.Input, error) { return p.model.EncodeAllWords(p.model.Limit, words) })
	if err != nil {
		return nil, err
	}
	return p.model.Tags(outputs[0]), nil
}

func (p *Pipeline) check(head models.Head) error {
	if p.model.Images != nil {
		return errors.New("the model takes images, and not text")
	}
	if methods := map[models.Head]string{models.SequenceHead: "Classify", models.TokenHead: "Tag", models.NoHead: "Embed"}; head != p.model.Head {
		return fmt.Errorf("the model is for %s, and not %s", methods[p.model.Head], methods[head])
	}
	return nil
}

func (p *Pipeline) texts(ctx context.Context, head models.Head, count int, at func(i int) []string) ([][]float32, error) {
	if err := p.check(head); err != nil {
		return nil, err
	}
	return p.run(ctx, count, func(i int) (pretrained.Input, error) {
		text, err := p.model.Encode(p.model.Limit, at(i)...)
		return pretrained.Input{Texts: []pretrained.Text{text}}, err
	})
}

// run returns the outputs for some inputs, which it makes a batch at a time.
func (p *Pipeline) run(ctx context.Context, count int, input func(i int) (pretrained.Input, error)) (outputs [][]float32, err error) {
	const batchSize = 32
	for first := 0; first < count; first += batchSize {
		batch := make([]pretrained.Input, min(batchSize, count-first))
		err := parallel.Each(len(batch), func(i int) (err error) {
			if batch[i], err = input(first + i); err != nil {
				return fmt.Errorf("input %d: %w", first+i, err)
			}
			return ctx.Err()
		})
		if err != nil {
			return nil, err
		}
		more, err := p.model.Outputs(batch)
		if err != nil {
			return nil, err
		}
		outputs = append(outputs, more...)
	}
	return outputs, nil
}

func (p *Pipeline) classes(outputs [][]float32, err error) (classes []Class, _ error) {
	for _, logits := range outputs {
		classes = append(classes, Class{p.model.Labels[pretrained.Best(logits)], p.model.Scores(logits), logits})
	}
	return classes, err
}
