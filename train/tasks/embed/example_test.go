package embed_test

import (
	"context"
	"os"

	"github.com/scree-ml/scree/train/cli"
)

// Package cli has the task registered. This run learns from rows of anchor and positive.
func Example() {
	args := []string{"-config", "classify.yaml", "-set", "task=embed", "-set", "data.train=questions.csv"}
	os.Exit(cli.Run(context.Background(), args, os.Stdout, os.Stderr))
}
