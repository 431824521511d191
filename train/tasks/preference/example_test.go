package preference_test

import (
	"context"
	"os"

	"github.com/scree-ml/scree/train/cli"
)

// Package cli has the task registered. This run learns from rows of prompt, chosen and rejected.
func Example() {
	args := []string{"-config", "chat.yaml", "-set", "task=preference", "-set", "data.train=preferences.jsonl"}
	os.Exit(cli.Run(context.Background(), args, os.Stdout, os.Stderr))
}
