package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/scree-ml/scree/data/tokenizer"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/pipeline"
	"github.com/scree-ml/scree/pretrained"
)

func TestConcurrentAnswersEqualLoneOnes(t *testing.T) {
	folder, config := t.TempDir(), models.Config{"vocab_size": 256, "hidden_size": 24, "intermediate_size": 8, "num_hidden_layers": 1}
	options := pretrained.Options{Kind: models.SequenceClassifier, Labels: []string{"no", "yes"}, Config: config, Tokenizer: tokenizer.Bytes()}
	random, err := pretrained.New(t.Context(), "bert", options)
	testutil.Must(t, err)
	testutil.Must(t, random.Save(folder, pretrained.SaveOptions{}))
	model, err := pipeline.Load(t.Context(), folder)
	testutil.Must(t, err)
	ask := func(repeats int) string {
		response := httptest.NewRecorder()
		classify(model)(response, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader("a"+strings.Repeat("b", repeats))))
		return response.Body.String()
	}
	answers := make([]string, 12)
	var group sync.WaitGroup
	for i := range answers {
		group.Go(func() { answers[i] = ask(i) })
	}
	group.Wait()
	for i, got := range answers {
		var class pipeline.Class
		if want := ask(i); got != want || json.Unmarshal([]byte(got), &class) != nil || class.Scores[class.Label] < 0.5 {
			t.Errorf("request %d got %q, and alone %q", i, got, want)
		}
	}
}
