package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/scree-ml/scree/internal/atomicfile"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
)

// sample generates from the model as it is after a step, and keeps the text in samples/.
func (j *job) sample(ctx context.Context, step int) (string, error) {
	s := j.Sample
	if s.Prompt == "" {
		s.Prompt = j.defaultPrompt()
	}
	nn.SetTraining(j.model, false)
	defer nn.SetTraining(j.model, true)
	var text strings.Builder
	sampling := models.Sampling{MaxTokens: s.MaxTokens, Temperature: s.Temperature, TopK: s.TopK, Seed: uint64(j.Train.Seed)}
	if err := writeSample(ctx, &console{stdout: &text}, j.model, j.tokenizer, s.Prompt, sampling); err != nil {
		return "", j.Blame("sample", err)
	}
	folder := filepath.Join(j.Output, "samples")
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return "", err
	}
	return text.String(), atomicfile.WriteBytes(filepath.Join(folder, fmt.Sprintf("step-%d.txt", step)), []byte(text.String()))
}

// defaultPrompt is the first pair's prompt or the start of a paragraph, held out if possible.
func (j *job) defaultPrompt() string {
	const searched, taken = 2048, 12
	examples := j.validation
	if examples == nil {
		examples = j.training
	}
	var tokens []int32
	for i := 0; i < examples.Len() && len(tokens) < searched; i++ {
		s, _ := examples.At(i) // a fault stops the training
		prompt := 0
		for prompt < len(s.Targets) && s.Targets[prompt] == nn.Ignore {
			prompt++
		}
		if 0 < prompt && prompt < len(s.Inputs) {
			return j.tokenizer.Decode(s.Inputs[:prompt+1])
		}
		tokens = append(tokens, s.Inputs...)
	}
	text := j.tokenizer.Decode(tokens)
	for paragraph := range strings.SplitSeq(text[strings.Index(text, "\n\n")+1:], "\n\n") {
		ids, err := j.tokenizer.Encode(strings.TrimLeft(paragraph, "\n"))
		if err == nil && len(ids) > 0 && !strings.ContainsAny(j.tokenizer.Decode(ids[:1]), " \t") {
			tokens = ids
			break
		}
	}
	return strings.Trim(j.tokenizer.Decode(tokens[:min(len(tokens), taken, j.Data.SeqLen)]), string(utf8.RuneError))
}
