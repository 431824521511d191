package causal_test

import (
	"context"
	"os"

	"github.com/scree-ml/scree/train/cli"
)

// Package cli has the task registered. This run teaches a chat model from a file of conversations.
func Example() {
	args := []string{"-config", "chat.yaml", "-set", "data.train=chats.jsonl"}
	os.Exit(cli.Run(context.Background(), args, os.Stdout, os.Stderr))
}
