// Command serve answers concurrent HTTP requests from one language model:
//
//	go run ./examples/serve -model runs/gpt2
//	curl localhost:8080 -d 'func main'
package main

import (
	"context"
	"flag"
	"io"
	"log"
	"net/http"
	"time"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/models"
	_ "github.com/scree-ml/scree/models/gpt2"
	_ "github.com/scree-ml/scree/models/llama"
	"github.com/scree-ml/scree/nn"
)

func main() {
	name := flag.String("model", "runs/gpt2", "a model's folder or hub name, or a run's output folder")
	address := flag.String("address", "localhost:8080", "where to listen")
	flag.Parse()
	model, err := models.Load(context.Background(), *name, nil)
	if err != nil {
		log.Fatal(err)
	}
	nn.Inference(model)
	tokenizer, err := data.LoadTokenizer(context.Background(), *name)
	if err != nil {
		log.Fatal(err)
	}
	log.Print("listening on ", *address)
	server := http.Server{Addr: *address, Handler: complete(model, tokenizer), ReadTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}

// complete continues the text in a request's body. Requests share the weights,
// and each has a cache of its own, so only their number needs limiting.
func complete(model models.Model, tokenizer *data.Tokenizer) http.HandlerFunc {
	turns := make(chan struct{}, 8)
	continuation := func(ctx context.Context, body io.Reader) (tokens []int32, err error) {
		text, err := io.ReadAll(body)
		if err != nil {
			return nil, err
		}
		prompt, err := tokenizer.Encode(string(text))
		if err != nil {
			return nil, err
		}
		turns <- struct{}{}
		defer func() { <-turns }()
		for token, err := range models.Generate(ctx, model, prompt, models.Sampling{MaxTokens: 20}) {
			if err != nil {
				return nil, err
			}
			tokens = append(tokens, token)
		}
		return tokens, nil
	}
	return func(w http.ResponseWriter, r *http.Request) {
		tokens, err := continuation(r.Context(), http.MaxBytesReader(w, r.Body, 64<<10))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		_, _ = io.WriteString(w, tokenizer.Decode(tokens)) // the client has gone
	}
}
