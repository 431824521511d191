package cli

import (
	"context"
	"flag"
	"iter"

	"github.com/scree-ml/scree/models"
)

func generateCommand(flags *flag.FlagSet) func(context.Context, *process) error {
	source, sampling := defineModelFlags(flags), defineSamplingFlags(flags, false)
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
		model, err := source.load(ctx, p)
		if err != nil {
			return err
		}
		g := model.Generator()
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
		defaults := models.DefaultSampling(model.Model, models.Sampling{MaxTokens: 100, Temperature: 1})
		return p.printAll(*text, g.Stream(ctx, prompt, sampling.over(defaults)))
	}
}

// printAll writes some text as it comes, after start and before a line break.
func (c *console) printAll(start string, parts iter.Seq2[string, error]) error {
	for text, err := range parts {
		if err == nil {
			err = c.printf("%s", start+text)
		}
		if start = ""; err != nil {
			return err
		}
	}
	return c.printf("%s\n", start)
}
