package tag_test

import (
	"context"
	"os"

	"github.com/scree-ml/scree/train/cli"
)

// Package cli has the task registered. This run learns from rows of tokens and tags.
func Example() {
	args := []string{"-config", "classify.yaml", "-set", "task=tag", "-set", "data.train=entities.jsonl"}
	os.Exit(cli.Run(context.Background(), args, os.Stdout, os.Stderr))
}
