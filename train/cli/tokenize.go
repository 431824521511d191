package cli

import (
	"bufio"
	"context"
	"flag"
	"strconv"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/train"
)

func tokenizeCommand(flags *flag.FlagSet) func(context.Context, *process) error {
	var name string
	pathFlag(flags, &name, "tokenizer", "`name`: bytes, chars, a tokenizer.json, a folder or a hub name")
	reading := defineFileFlags(flags)
	return func(ctx context.Context, p *process) error {
		if err := requireFlags(flags, 1, "tokenizer"); err != nil || !p.leads() {
			return err
		}
		files, err := reading.Find(ctx, flags.Arg(0))
		if err != nil {
			return err
		}
		tokenizer, err := train.Setup{Tokenizer: name, Files: []*data.Files{files}}.LoadTokenizer(ctx)
		if err != nil {
			return err
		}
		corpus, err := files.Tokenize(ctx, tokenizer, data.PairConfig{})
		if err != nil {
			return err
		}
		defer func() { _ = corpus.Close() }() // it was only read
		p.endBar()
		out := bufio.NewWriter(p.stdout) // it keeps its first error for Flush
		separator := ""
		for ids, err := range corpus.Chunks() {
			if err != nil {
				return err
			}
			for _, id := range ids {
				_, _ = out.Write(strconv.AppendInt(append(out.AvailableBuffer(), separator...), int64(id), 10))
				separator = " "
			}
		}
		_ = out.WriteByte('\n')
		p.closed = out.Flush()
		return p.closed
	}
}
