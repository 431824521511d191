// Command serve answers concurrent HTTP requests from one language model:
//
//	go run ./examples/serve -model runs/gpt2
//	curl localhost:8080 -d 'func main'
package main

import (
	"context"
	"errors"
	"flag"
	"io"
	"log"
	"net/http"
	"time"

	"github.com/scree-ml/scree/models/textgen"
)

func main() {
	name := flag.String("model", "runs/gpt2", "a model's folder or hub name, or a run's output folder")
	address := flag.String("address", "localhost:8080", "where to listen")
	flag.Parse()
	generator, err := textgen.Load(context.Background(), *name)
	if err != nil {
		log.Fatal(err)
	}
	log.Print("listening on ", *address)
	server := http.Server{Addr: *address, Handler: complete(generator), ReadTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}

// complete continues the text in a request's body. Requests share the weights,
// and each has a cache of its own, so only their number needs limiting.
func complete(generator *textgen.Generator) http.HandlerFunc {
	turns := make(chan struct{}, 8)
	options := generator.Defaults()
	options.MaxTokens = 20
	continuation := func(ctx context.Context, body io.Reader) ([]string, error) {
		text, err := io.ReadAll(body)
		if err != nil {
			return nil, err
		}
		prompt, err := generator.Text(string(text))
		if err != nil {
			return nil, err
		}
		turns <- struct{}{}
		defer func() { <-turns }()
		return generator.All(ctx, []textgen.Prompt{prompt}, options)
	}
	return func(w http.ResponseWriter, r *http.Request) {
		texts, err := continuation(r.Context(), http.MaxBytesReader(w, r.Body, 64<<10))
		if err != nil && !errors.Is(err, textgen.ErrFull) {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		_, _ = io.WriteString(w, texts[0]) // the client has gone
	}
}
