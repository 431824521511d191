package examples

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/scree-ml/scree/data/tokenizer"
	"github.com/scree-ml/scree/internal/host/progress"
	"github.com/scree-ml/scree/internal/host/textfile"
	"github.com/scree-ml/scree/internal/testing/testutil"
)

type object = map[string]any

// changed loads the small tokenizer after a change to its file.
func changed(t *testing.T, change func(spec object)) (*tokenizer.Tokenizer, error) {
	t.Helper()
	var spec object
	testutil.Must(t, textfile.ReadJSON("testdata/tokenizer.json", &spec))
	change(spec)
	encoded, err := json.Marshal(spec)
	testutil.Must(t, err)
	return tokenizer.Load(t.Context(), testutil.WriteFile(t, t.TempDir(), "tokenizer.json", string(encoded)))
}

func checkIDs(t *testing.T, small *tokenizer.Tokenizer, text string, want []int32) {
	t.Helper()
	if got, err := small.Encode(text); err != nil || !slices.Equal(got, want) {
		t.Errorf("%.80q gave %v, %v; want %v", text, got[:min(len(got), 80)], err, want[:min(len(want), 80)])
	}
}

func TestIDsMatchHuggingFace(t *testing.T) {
	var golden struct {
		Texts []string
		Cases []struct {
			PreTokenizer any `json:"pre_tokenizer"`
			IDs          [][]int32
		}
	}
	testutil.Must(t, textfile.ReadJSON("testdata/tokenizer-golden.json", &golden))
	for n, c := range golden.Cases {
		small, err := changed(t, func(spec object) { spec["pre_tokenizer"] = c.PreTokenizer })
		testutil.Must(t, err)
		for i, text := range golden.Texts {
			checkIDs(t, small, text, c.IDs[i])
			if got := small.Decode(c.IDs[i]); n == 0 && got != text {
				t.Errorf("%q came back as %q", text, got)
			}
		}
	}
}

func TestALongTextIsCutWhereNoTokenChanges(t *testing.T) {
	small, err := changed(t, func(object) {})
	testutil.Must(t, err)
	const unit = "aaab  bb\n\n== a<|end|>"
	ids, err := small.Encode(unit)
	testutil.Must(t, err)
	const repeats = 240_000 // several parts of a file, and two batches
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	files := filesOf(t, "", "a.txt", strings.Repeat(strings.ReplaceAll(unit, "\n", "\r\n"), repeats))
	for pass, fresh := range []bool{true, false} {
		reported := false
		set, err := (&Encoder{Tokenizer: small}).Read(progress.With(t.Context(), func(string, int64, int64) { reported = true }), files, NextToken)
		testutil.Must(t, err)
		if !slices.Equal(set.store.words, slices.Repeat(ids, repeats)) || reported != fresh || set.store.file == nil {
			t.Errorf("pass %d gave %d tokens, and tokenized: %v", pass, len(set.store.words), reported)
		}
		testutil.Must(t, set.Close())
	}
}

func TestDocumentsAndPromptsGetTheTokenizersOwnBOS(t *testing.T) {
	const bos, end = 341, 340
	small, err := changed(t, func(s object) {
		s["post_processor"] = object{
			"type": "TemplateProcessing", "single": []any{object{"SpecialToken": object{"id": "b"}}, object{"Sequence": object{"id": "A"}}},
			"special_tokens": object{"b": object{"ids": []int{bos}}},
		}
	})
	testutil.Must(t, err)
	x, _ := small.ID("x")
	for rows, want := range map[string][]int32{
		`{"text": "x"} {"text": "xx"}`:       {bos, x, end, bos, x, x},
		`{"prompt": "x", "completion": "x"}`: {bos, x, x, end},
	} {
		tokens, err := tokensOf(t, small, filesOf(t, "", "a.jsonl", rows))
		if testutil.Must(t, err); !slices.Equal(tokens, want) {
			t.Errorf("%s gave %v, want %v", rows, tokens, want)
		}
	}
}

func TestVocabAndMergesAlone(t *testing.T) {
	folder := t.TempDir()
	testutil.WriteFile(t, folder, "vocab.json", `{"a": 0, "b": 1, "Ġ": 2, "ab": 3, "Ġab": 4, "<|endoftext|>": 5}`)
	testutil.WriteFile(t, folder, "merges.txt", "#version: 0.2\r\na b\r\nĠ ab\r\n")
	small, err := tokenizer.Load(t.Context(), folder)
	testutil.Must(t, err)
	checkIDs(t, small, "aab  ab<|endoftext|>", []int32{0, 3, 2, 4, 5})
}

func TestBuiltInTokenizersSurviveSaving(t *testing.T) {
	chars, err := Alphabet(t.Context(), filesOf(t, "", "a.txt", "é\na"))
	testutil.Must(t, err)
	for want, small := range map[[3]int32]*tokenizer.Tokenizer{{195, 169, 10}: tokenizer.Bytes(), {2, 0, -1}: chars} {
		folder := t.TempDir()
		testutil.Must(t, small.Save(folder))
		loaded, err := tokenizer.Load(t.Context(), folder)
		testutil.Must(t, err)
		checkIDs(t, loaded, "é\n", slices.DeleteFunc(want[:], func(id int32) bool { return id < 0 }))
	}
	_, err = chars.Encode("b")
	testutil.Fails(t, err, `no token for 'b'`)
}

func TestUnsupportedFeaturesAreNamed(t *testing.T) {
	for want, change := range map[string]func(spec object){
		`model type "WordLevel"`:         func(s object) { s["model"] = object{"type": "WordLevel", "vocab": object{}} },
		"dropout":                        func(s object) { s["model"].(object)["dropout"] = 0.1 },
		`normalizer "Nmt"`:               func(s object) { s["normalizer"] = object{"type": "Nmt"} },
		"precompiled_charsmap":           func(s object) { s["normalizer"] = object{"type": "Precompiled", "precompiled_charsmap": "AAAA"} },
		`pre_tokenizer "UnicodeScripts"`: func(s object) { s["pre_tokenizer"] = object{"type": "UnicodeScripts"} },
		`post_processor "Other"`:         func(s object) { s["post_processor"] = object{"type": "Other"} },
		`decoder "CTC"`:                  func(s object) { s["decoder"] = object{"type": "CTC"} },
		"stage with no type":             func(s object) { s["normalizer"] = object{"lowercase": true} },
		"is not between 0 and":           func(s object) { s["added_tokens"].([]any)[0].(object)["id"] = 1 << 40 },
	} {
		_, err := changed(t, change)
		testutil.Fails(t, err, want)
	}
}

// TestRealGPT2 needs the tokenizer in the Hugging Face cache.
func TestRealGPT2(t *testing.T) {
	t.Setenv("HF_HUB_OFFLINE", "1")
	small, err := tokenizer.Load(t.Context(), "openai-community/gpt2")
	if err != nil && strings.Contains(err.Error(), "is not in the cache") {
		t.Skip("GPT-2 has not been downloaded")
	}
	testutil.Must(t, err)
	cases, err := os.Open("testdata/gpt2-token-cases.jsonl")
	testutil.Must(t, err)
	defer func() { testutil.Must(t, cases.Close()) }()
	for decoder := json.NewDecoder(cases); decoder.More(); {
		var c struct {
			Text string
			IDs  []int32
		}
		testutil.Must(t, decoder.Decode(&c))
		checkIDs(t, small, c.Text, c.IDs)
	}
}

// Whatever a tokenizer.json holds, it gives an error or a tokenizer that works.
func FuzzTokenizer(f *testing.F) {
	for _, spec := range testutil.Mutants(`{"added_tokens": [{"id": 4, "content": "<e>"}], "pre_tokenizer": {"type": "ByteLevel"}, "decoder": {"type": "ByteLevel"},
		"model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2, "Ġ": 3}, "merges": ["a b"]}}`) {
		f.Add(spec, "ab a<e>")
	}
	f.Fuzz(func(t *testing.T, spec, text string) {
		small, err := tokenizer.Load(t.Context(), testutil.WriteFile(t, t.TempDir(), "tokenizer.json", spec))
		if err != nil {
			testutil.Fails(t, err, "tokenizer.json")
			return
		}
		if ids, err := small.Encode(text); err == nil && len(ids) > 0 && int(slices.Max(ids)) >= small.Size() {
			t.Errorf("%q gave %v, with %d tokens", text, ids, small.Size())
		}
	})
}
