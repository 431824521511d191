package tests

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/internal/testutil"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

func TestTheTutorialRuns(t *testing.T) {
	page := string(readFile(t, "../docs/tutorial.md"))
	blocks := func(language string) (text string) {
		for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(page, -1) {
			text += match[1]
		}
		return text
	}
	folder := t.TempDir()
	program := filepath.Join(folder, "tutorial.exe")
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, testutil.WriteFile(t, folder, "main.go", blocks("go"))).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	run := exec.CommandContext(t.Context(), program)
	run.Dir = folder
	if output, err := run.CombinedOutput(); err != nil || string(output) != blocks("text") {
		t.Errorf("it gave %v and\n%s", err, output)
	}
}

// bigram is a model type of a user's own.
type bigram struct {
	Table  *nn.Embedding
	config models.Config
}

func (b *bigram) Hidden(tokens *tensor.Tensor, _ *nn.Cache) *tensor.Tensor {
	return b.Table.Forward(tokens)
}
func (b *bigram) Logits(hidden *tensor.Tensor) *tensor.Tensor { return hidden }
func (b *bigram) Info() models.Info {
	return models.Info{Vocabulary: 256, Positions: 64, Config: b.config}
}

func TestAProgramCanAddAModelType(t *testing.T) {
	models.Register(models.Family{Type: "bigram", New: func(config models.Config) (models.Model, error) {
		return &bigram{nn.NewEmbedding(data.ByteTokenizer().Size(), 256), config}, nil
	}})
	text := testutil.WriteFile(t, t.TempDir(), "a.txt", strings.Repeat("abc", 100))
	output := train(t, "model={type: bigram}", "data.train='"+text+"'", "optimizer.lr=1")
	if got := command(t, "generate", "-model", output, "-prompt", "b", "-temperature", "0", "-max-tokens", "5"); got != "bcabca\n" {
		t.Errorf("it wrote %q", got)
	}
}
