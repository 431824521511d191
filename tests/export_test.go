package tests

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/scree-ml/scree/internal/testutil"
)

func llamaCpp(t *testing.T, program string, args ...string) string {
	t.Helper()
	var log strings.Builder
	run := exec.CommandContext(t.Context(), filepath.Join(os.Getenv("SCREE_TEST_LLAMA_CPP"), program), args...)
	run.Stderr = &log
	out, err := run.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, &log)
	}
	return string(out)
}

// The weights are random and large, so that the text depends on every detail of the model.
func TestLlamaCppGivesOurText(t *testing.T) {
	if os.Getenv("SCREE_TEST_LLAMA_CPP") == "" {
		t.Skip("set SCREE_TEST_LLAMA_CPP to the folder of llama.cpp's programs; it also needs the hub")
	}
	const (
		prompt  = "It's 2024, and  the café's slope is 34.5° steep"
		sizes   = "hidden_size: 64, num_attention_heads: 4, max_position_embeddings: 128, initializer_range: 0.2, num_hidden_layers: 6, bos_token_id: 1, eos_token_id: 2"
		decoder = sizes + ", num_key_value_heads: 2, intermediate_size: 96, pad_token_id: 0"
		gemma   = decoder + ", head_dim: 32, sliding_window: 8, query_pre_attn_scalar: 20"
	)
	for family, fields := range map[string]string{
		"gpt2":        sizes,
		"llama":       decoder + ", rope_scaling: {rope_type: llama3, factor: 8, low_freq_factor: 1, high_freq_factor: 4, original_max_position_embeddings: 16}",
		"mistral":     decoder + ", rope_scaling: {rope_type: linear, factor: 2}",
		"smollm3":     decoder,
		"qwen2":       decoder + ", rope_scaling: {rope_type: yarn, factor: 4, original_max_position_embeddings: 32}",
		"qwen3":       decoder + ", head_dim: 32",
		"gemma2":      gemma + ", attn_logit_softcapping: 3",
		"gemma3_text": gemma,
		"phi3":        decoder + ", original_max_position_embeddings: 128",
	} {
		t.Run(family, func(t *testing.T) {
			const start = "tokenizer=HuggingFaceTB/SmolLM2-135M-Instruct"
			base := train(t, start, fmt.Sprintf("model={type: %s, config: {%s}}", family, fields), "train.steps=3")
			tuned := train(t, start, "model={from: '"+base+"', lora: {targets: all-linear}}", "train.steps=3", "optimizer.lr=0.02")
			export := func(model string, flags ...string) string {
				file := filepath.Join(t.TempDir(), "model.gguf")
				command(t, append([]string{"export", "-model", model, "-out", file, "-type", "f32"}, flags...)...)
				return file
			}
			merged := export(tuned)
			text := testutil.WriteFile(t, t.TempDir(), "a.txt", prompt)
			ids := strings.NewReplacer("[", "", "]", "", ",", "").Replace(llamaCpp(t, "llama-tokenize", "-m", merged, "-f", text, "--ids", "--log-disable"))
			if want := command(t, "tokenize", "-tokenizer", tuned, text); !slices.Equal(strings.Fields(ids), strings.Fields(want)) {
				t.Errorf("its ids are %s, and ours %s", ids, want)
			}
			count := strconv.Itoa(12)
			want := command(t, "generate", "-model", tuned, "-prompt", prompt, "-temperature", "0", "-max-tokens", count)
			greedy := []string{"-p", prompt, "-n", count, "--temp", "0", "-no-cnv", "-ctk", "f32", "-ctv", "f32", "-fa", "off", "-t", "1"}
			for _, files := range [][]string{{"-m", merged}, {"-m", export(base), "--lora", export(filepath.Join(tuned, "adapter"), "-adapter")}} {
				if got := llamaCpp(t, "llama-completion", append(files, greedy...)...); strings.TrimSpace(got) != strings.TrimSpace(want) {
					t.Errorf("with %v its text is %q, and ours %q", files[len(files)-2], got, want)
				}
			}
		})
	}
}
