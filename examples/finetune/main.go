// Command finetune teaches a chat model a file of chats, with all that the train command does:
//
//	go run ./examples/finetune data.train=chats.jsonl output=runs/mine
package main

import (
	"context"
	"log"
	"os"

	"github.com/scree-ml/scree/train/config"
	"github.com/scree-ml/scree/train/run"
)

func main() {
	c, err := config.Load("chat.yaml", os.Args[1:]...)
	if err != nil {
		log.Fatal(err)
	}
	if err := run.Train(context.Background(), c, run.Options{Resume: true}); err != nil {
		log.Fatal(err)
	}
}
