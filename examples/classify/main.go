// Command classify answers HTTP requests, any number at once, with the class of their text.
//
//	go run . runs/classify &
//	curl -d "Sqrt returns the square root of x." localhost:8080
package main

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/scree-ml/scree/models/pipeline"
)

func classify(model *pipeline.Pipeline) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		text, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<16))
		var classes []pipeline.Class
		if err == nil {
			classes, err = model.Classify(r.Context(), string(text)) // or Embed, or Tag
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(classes[0]) // the client may have gone
	}
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: classify MODEL")
	}
	model, err := pipeline.Load(context.Background(), os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	server := http.Server{Addr: "localhost:8080", Handler: classify(model), ReadTimeout: time.Minute}
	log.Fatal(server.ListenAndServe())
}
