package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/scree-ml/scree/data/tokenizer"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/models/textgen"
	"github.com/scree-ml/scree/pretrained"
)

func TestConcurrentAnswersEqualLoneOnes(t *testing.T) {
	model, err := pretrained.Open(t.Context(), "../../models/llama/testdata/model", pretrained.Options{Tokenizer: tokenizer.Bytes()})
	testutil.Must(t, err)
	server := httptest.NewServer(complete(textgen.New(model)))
	defer server.Close()
	ask := func(repeats int) string {
		response, err := http.Post(server.URL, "text/plain", strings.NewReader(strings.Repeat("ab", repeats)))
		if err != nil {
			return err.Error()
		}
		defer func() { _ = response.Body.Close() }()
		text, _ := io.ReadAll(response.Body)
		return response.Status + " " + string(text)
	}
	answers := make([]string, 12)
	var group sync.WaitGroup
	for i := range answers {
		group.Go(func() { answers[i] = ask(i + 1) })
	}
	group.Wait()
	for i, got := range answers {
		if want := ask(i + 1); got != want || !strings.HasPrefix(got, "200 OK ") {
			t.Errorf("request %d got %q, and alone %q", i, got, want)
		}
	}
	if got := ask(100); !strings.HasPrefix(got, "400 Bad Request the prompt is too long: it has 200 tokens") {
		t.Errorf("a long prompt got %q", got)
	}
}
