package tests

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/models/pipeline"
	"github.com/scree-ml/scree/tensor"
)

func vectorOf(t *testing.T, model, field, text string) []float64 {
	var line struct{ Embedding []float64 }
	testutil.Must(t, json.Unmarshal([]byte(command(t, "predict", model, "-data", rowsFile(t, fmt.Sprintf(`{%q: %q}`, field, text)))), &line))
	return line.Embedding
}

func TestACorpusIsSearchedByCosine(t *testing.T) {
	model, documents := smallModel(t, "bert-embed").folder, strings.Fields("snow scree the hut rock ice grass ridge")
	query, cosines := vectorOf(t, model, "text", "late"), make(map[string]float64)
	for _, document := range documents {
		cosines[document] = floats.Dot(query, vectorOf(t, model, "text", document))
	}
	corpus := testutil.WriteFile(t, t.TempDir(), "corpus.csv", "text\n"+strings.Join(documents, "\n"))
	slices.SortFunc(documents, func(a, b string) int { return cmp.Compare(cosines[b], cosines[a]) })
	rows := rowsFile(t, fmt.Sprintf(`{"query": "late", "positive": %q}`, documents[2]))

	scores := evaluate(t, model, "-data", rows, "-corpus", corpus)
	checkSeries(t, "the measures of third place", []float64{scores["mrr_at_10"], scores["ndcg_at_10"], scores["recall_at_5"]}, []float64{1.0 / 3, 0.5, 1}, 1e-6)

	// The two that are nearer than the positive may well be right too.
	mined := command(t, "mine", model, "-data", rows, "-corpus", corpus, "-negatives", "2", "-margin", "0")
	if got := fmt.Sprint(jsonLines(t, mined)[0]["negative"]); got != fmt.Sprint(documents[3:5]) {
		t.Errorf("of %v it took %s", documents, got)
	}
	smallModel(t, "bert-embed").train(t, "data.train="+rowsFile(t, mined), "train.steps=1")
}

func TestPrefixesAreSavedWithTheModel(t *testing.T) {
	output := smallModel(t, "retrieval").train(t, "train.steps=1")
	checkSeries(t, "a query", vectorOf(t, output, "query", "snow"), vectorOf(t, output, "text", "q: snow"), 0)
	checkSeries(t, "a document", vectorOf(t, output, "document", "snow"), vectorOf(t, output, "text", "the snow"), 0)

	p, err := pipeline.Load(t.Context(), output)
	testutil.Must(t, err)
	for text, embed := range map[string]func(context.Context, ...string) ([][]float32, error){"q: snow": p.EmbedQueries, "the snow": p.EmbedDocuments} {
		vectors, err := embed(t.Context(), "snow")
		testutil.Must(t, err)
		testutil.Close(t, "the pipeline's "+text, tensor.FromSlice(vectors[0]), tensor.FromSlice(vectorOf(t, output, "text", text)), 1e-6)
	}
}

func TestLlamaCppGivesOurEmbedding(t *testing.T) {
	if os.Getenv("SCREE_TEST_LLAMA_CPP") == "" {
		t.Skip("it needs the hub, and llama.cpp's programs in SCREE_TEST_LLAMA_CPP")
	}
	const model, text = "sentence-transformers/all-MiniLM-L6-v2", "Unroped at the Café's door, in 2024!"
	file := filepath.Join(t.TempDir(), "model.gguf")
	command(t, "export", model, "-out", file, "-type", "f32")
	var theirs [][]float64
	testutil.Must(t, json.Unmarshal([]byte(llamaCpp(t, "llama-embedding", "-m", file, "-p", text, "--embd-output-format", "array")), &theirs))
	if cosine := floats.Dot(theirs[0], vectorOf(t, model, "text", text)); cosine < 0.9999 { // its GELU is a table of float16
		t.Errorf("the cosine is %v", cosine)
	}
}
