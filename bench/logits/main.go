// Command logits prints a model's logits for some token ids as a JSON list, for
// bench/parity.py to compare with transformers.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"strconv"

	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/pretrained"
	"github.com/scree-ml/scree/tensor"
)

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: logits MODEL ID...")
	}
	if err := run(os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func run(name string, args []string) error {
	model, err := pretrained.Open(context.Background(), name, pretrained.Options{})
	if err != nil {
		return err
	}
	ids := make([]int, len(args))
	for i, arg := range args {
		if ids[i], err = strconv.Atoi(arg); err != nil {
			return err
		}
	}
	logits, err := tensor.ToSlice[float32](model.Head().Forward(model.Forward(models.Inputs{IDs: tensor.FromSlice(ids, 1, len(ids))}).Hidden))
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(logits)
}
