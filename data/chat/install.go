package chat

import (
	"regexp"
	"slices"
	"strings"

	"github.com/scree-ml/scree/data/tokenizer"
)

// ChatML is a plain template for a base model, in the format that Qwen and SmolLM use. It has no tools.
const ChatML = `{%- for turn in messages %}{{ '<|im_start|>' ~ turn.role ~ '\n' ~ turn.content ~ '<|im_end|>\n' }}{%- endfor %}` +
	`{{- '<|im_start|>assistant\n' if add_generation_prompt else '' }}`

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
