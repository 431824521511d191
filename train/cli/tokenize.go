package cli

import (
	"bufio"
	"context"
	"flag"
	"strconv"

	"github.com/scree-ml/scree/data"
)

func tokenizeCommand(flags *flag.FlagSet) func(context.Context, *console) error {
	name := flags.String("tokenizer", "", "`name`: bytes, chars, a tokenizer.json, a folder or a hub name")
	return func(ctx context.Context, c *console) error {
		if err := requireFlags(flags, 1, "tokenizer"); err != nil {
			return err
		}
		documents, err := data.ReadText(ctx, flags.Arg(0))
		if err != nil {
			return err
		}
		tokenizer, err := loadTokenizer(ctx, *name, documents)
		if err != nil {
			return err
		}
		tokens, err := data.Tokenize(ctx, tokenizer, documents)
		if err != nil {
			return err
		}
		out := bufio.NewWriter(c.stdout) // it keeps its first error for Flush
		for i, id := range tokens {
			if i > 0 {
				_ = out.WriteByte(' ')
			}
			_, _ = out.WriteString(strconv.Itoa(int(id)))
		}
		_ = out.WriteByte('\n')
		return out.Flush()
	}
}
