package classify_test

import (
	"context"
	"os"

	"github.com/scree-ml/scree/train/cli"
)

// Package cli has the task registered. This run learns from rows of text and label.
func Example() {
	args := []string{"-config", "classify.yaml", "-set", "data.train=reviews.csv"}
	os.Exit(cli.Run(context.Background(), args, os.Stdout, os.Stderr))
}
