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
	field := fieldFlag(flags)
	return func(ctx context.Context, c *console) error {
		if err := requireFlags(flags, 1, "tokenizer"); err != nil || !c.leads() {
			return err
		}
		files, err := data.FindFiles(ctx, *field, flags.Arg(0))
		if err != nil {
			return err
		}
		tokenizer, err := loadTokenizer(ctx, *name, files)
		if err != nil {
			return err
		}
		corpus, err := files.Tokenize(ctx, tokenizer, data.PairConfig{})
		if err != nil {
			return err
		}
		defer func() { _ = corpus.Close() }() // it was only read
		c.endBar()
		out := bufio.NewWriter(c.stdout) // it keeps its first error for Flush
		for i, id := range corpus.Tokens {
			if i > 0 {
				_ = out.WriteByte(' ')
			}
			_, _ = out.WriteString(strconv.Itoa(int(id)))
		}
		_ = out.WriteByte('\n')
		return out.Flush()
	}
}
