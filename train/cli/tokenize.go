package cli

import (
	"bufio"
	"cmp"
	"context"
	"flag"
	"strconv"

	"github.com/scree-ml/scree/data/examples"
	"github.com/scree-ml/scree/data/table"
	"github.com/scree-ml/scree/train"
)

func tokenizeCommand(flags *flag.FlagSet) func(context.Context, *process) error {
	var name string
	pathFlag(flags, &name, "tokenizer", "`name`: bytes, chars, a tokenizer.json, a folder or a hub name")
	var format string
	var columns map[string]string
	defineFiles(flags, &format, &columns)
	return func(ctx context.Context, p *process) error {
		if err := requireFlags(flags, 1, "tokenizer"); err != nil || !p.leads() {
			return err
		}
		files, err := table.Find(ctx, format, flags.Arg(0))
		if err != nil {
			return err
		}
		files = files.Renamed(columns)
		tokenizer, err := train.Setup{Tokenizer: name, Train: files}.LoadTokenizer(ctx)
		if tokenizer == nil {
			return cmp.Or(err, usageErrorf("-tokenizer is required"))
		}
		set, err := (&examples.Encoder{Tokenizer: tokenizer}).Read(ctx, files, examples.NextToken)
		if err != nil {
			return err
		}
		defer func() { _ = set.Close() }() // it was only read
		out := bufio.NewWriter(p.Console)  // it keeps its first error for Flush
		separator := ""
		for ids, err := range set.Tokens() {
			if err != nil {
				return err
			}
			for _, id := range ids {
				_, _ = out.Write(strconv.AppendInt(append(out.AvailableBuffer(), separator...), int64(id), 10))
				separator = " "
			}
		}
		_ = out.WriteByte('\n')
		return out.Flush()
	}
}
