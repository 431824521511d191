package chat

import (
	_ "embed"
	"regexp"
	"slices"
	"strings"

	"github.com/scree-ml/scree/data/tokenizer"
)

// ChatML is a template for a model that has none, or whose own has no tools. It has the turns
// of Qwen and SmolLM, with tools, calls and reasoning in the tags that llama.cpp knows.
//
//go:embed chatml.jinja
var ChatML string

// specialLooking matches how templates spell the tokens that mark turns.
var specialLooking = regexp.MustCompile(`<\|\w+\|>|<｜[^｜\s]+｜>|<(?:start|end)_of_\w+>|\[/?(?:INST|TOOL_\w+|AVAILABLE_TOOLS|SYSTEM_PROMPT)\]`)

// Install returns a tokenizer that has the given template, and a token for each marker
// such as <|im_start|> in that. The token that ends a turn becomes its end of text.
func Install(t *tokenizer.Tokenizer, source string) (*tokenizer.Tokenizer, error) {
	var missing []string
	for _, token := range specialLooking.FindAllString(source, -1) {
		if id, ok := t.ID(token); (!ok || !t.IsAdded(id)) && !slices.Contains(missing, token) {
			missing = append(missing, token)
		}
	}
	t, err := t.With(tokenizer.Changes{ChatTemplate: source, Special: missing})
	if err != nil {
		return nil, err
	}
	template, err := New(t)
	if err != nil {
		return nil, err
	}
	if end, ok := template.EndOfTurn(); ok && !strings.Contains(source, "eos_token") {
		return t.With(tokenizer.Changes{EndOfText: t.Decode([]int32{end})})
	}
	return t, nil
}
