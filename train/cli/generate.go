package cli

import (
	"context"
	"errors"
	"flag"
	"iter"

	"github.com/scree-ml/scree/generate"
	"github.com/scree-ml/scree/models/textgen"
	"github.com/scree-ml/scree/train/run"
)

func generateCommand(flags *flag.FlagSet) func(context.Context, *process) error {
	var source run.Source
	defineSource(flags, &source)
	sampling := defineSamplingFlags(flags, false)
	text := flags.String("prompt", "", "the `text` to continue")
	asChat := flags.Bool("chat", false, "make the prompt a user's turn of the model's chat template, and print only the answer")
	system := flags.String("system", "", "the `text` of a system message, with -chat")
	return func(ctx context.Context, p *process) error {
		if err := requireFlags(flags, 0, "model", "prompt"); err != nil || !p.leads() {
			return err
		}
		if *system != "" && !*asChat {
			return usageErrorf("-system needs -chat")
		}
		model, err := source.OpenLanguageModel(ctx)
		if err != nil {
			return err
		}
		g := textgen.New(model)
		if *asChat {
			conversation, err := g.NewChat(*system)
			if err != nil {
				return err
			}
			return p.printAll("", conversation.Send(ctx, *text, sampling.over(g.Defaults().Sampling)))
		}
		prompt, err := g.Text(*text)
		if err != nil {
			return err
		}
		defaults := g.DefaultsOver(generate.Sampling{MaxTokens: 100, Temperature: 1, Slide: true})
		return p.printAll(*text, g.Stream(ctx, prompt, sampling.over(defaults.Sampling)))
	}
}

// printAll writes some text as it comes, after start and before a line break.
func (p *process) printAll(start string, parts iter.Seq2[string, error]) error {
	for text, err := range parts {
		if errors.Is(err, textgen.ErrFull) {
			return errors.Join(p.Printf("\n"), err)
		}
		if err == nil {
			err = p.Printf("%s", start+text)
		}
		if err != nil {
			return err
		}
		start = ""
	}
	return p.Printf("%s\n", start)
}
