package tokenizer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// chatTemplates is the chat_template of tokenizer_config.json: one, or a list of named ones.
type chatTemplates map[string]string

func (c *chatTemplates) UnmarshalJSON(data []byte) error {
	named := make([]struct{ Name, Template string }, 1)
	if named[0].Name = "default"; json.Unmarshal(data, &named[0].Template) != nil {
		_ = json.Unmarshal(data, &named) // anything else is no template
	}
	*c = make(chatTemplates)
	for _, entry := range named {
		(*c)[entry.Name] = entry.Template
	}
	return nil
}

// ChatTemplates returns the source of the tokenizer's chat template, and of that for
// conversations with tools, which is usually the same. Both are empty if it has none.
func (t *Tokenizer) ChatTemplates() (plain, withTools string) {
	if t.templates[templateFile] != nil {
		plain = strings.TrimPrefix(string(t.templates[templateFile]), "\ufeff")
		return plain, cmp.Or(strings.TrimPrefix(string(t.templates[toolsFile]), "\ufeff"), plain)
	}
	stored := t.settings.Templates
	return stored["default"], cmp.Or(stored["tool_use"], stored["default"])
}

// NamedTokens returns the special tokens that have a role, under names such as bos_token.
func (t *Tokenizer) NamedTokens() map[string]string {
	s := &t.settings
	named := map[string]string{
		"bos_token": s.BOS.Content, "eos_token": s.EOS.Content, "unk_token": s.Unknown.Content, "pad_token": s.Pad.Content,
		"sep_token": s.Sep.Content, "cls_token": s.Cls.Content, "mask_token": s.Mask.Content,
	}
	if end, ok := t.EndOfText(); ok && s.EOS.Content == "" { // GPT-2's files leave these to its class
		named["bos_token"], named["eos_token"] = cmp.Or(s.BOS.Content, t.tokens[end]), t.tokens[end]
	}
	maps.DeleteFunc(named, func(_, token string) bool { return token == "" })
	return named
}

// Changes are what [Tokenizer.With] can make. An empty field changes nothing.
type Changes struct {
	ChatTemplate string
	Special      []string // tokens to add
	EndOfText    string
	Padding      string // a token that it has
	// PrefixSpace has a tokenizer like GPT-2's take the first word as it does the others, as tagging needs.
	PrefixSpace bool
}

// With returns a changed copy of the tokenizer, which saves as it now is.
func (t *Tokenizer) With(changes Changes) (*Tokenizer, error) {
	files, tokens := t.Files(), slices.SortedFunc(maps.Values(t.added.byID), func(a, b addedToken) int { return a.ID - b.ID })
	next := t.Size()
	for _, content := range changes.Special {
		id, known := t.ID(content)
		if !known {
			id, next = int32(next), next+1
		}
		tokens = append(tokens, addedToken{ID: int(id), Content: content, Special: true})
	}
	changed := &Tokenizer{stages: t.stages, front: t.front, likeGPT2: t.likeGPT2, vocabulary: vocabulary{maps.Clone(t.ids), slices.Clone(t.tokens)}, settings: t.settings, files: files, templates: t.templates}
	if changes.ChatTemplate != "" {
		changed.templates = map[string][]byte{templateFile: []byte(changes.ChatTemplate)}
	}
	changed.settings.EOS.Content = cmp.Or(changes.EndOfText, t.settings.EOS.Content)
	changed.settings.Pad.Content = cmp.Or(changes.Padding, t.settings.Pad.Content)
	if err := changed.addTokens(tokens); err != nil {
		return nil, err
	}

	byID := make(map[string]any)
	for _, token := range tokens {
		var described map[string]any
		encoded, _ := json.Marshal(token) // plain values cannot fail
		_ = json.Unmarshal(encoded, &described)
		delete(described, "id") // which transformers warns of
		byID[fmt.Sprint(token.ID)] = described
	}
	fields := map[string]any{"added_tokens_decoder": byID, "chat_template": nil}
	for name, token := range changed.NamedTokens() {
		fields[name] = token
	}
	if last := len(t.front) - 1; changes.PrefixSpace && t.likeGPT2 {
		changed.front = slices.Clone(t.front)
		changed.front[last].AddPrefixSpace, changed.settings.AddPrefixSpace, fields["add_prefix_space"] = new(true), new(true), true
		changed.stages.PreTokenizer, _ = newPreTokenizer(changed.front[last]) // it has been built before
	}
	if changed.templates[templateFile] == nil {
		delete(fields, "chat_template")
	}
	files[settingsFile] = withFields(files[settingsFile], fields)
	if files[specFile] != nil {
		files[specFile] = withFields(files[specFile], map[string]any{"added_tokens": append([]addedToken{}, tokens...)})
	}
	return changed, nil
}

// withFields sets some fields of a JSON object, which may be absent, and removes the fields that are nil.
func withFields(object []byte, fields map[string]any) []byte {
	all := make(map[string]json.RawMessage)
	_ = json.Unmarshal(object, &all) // it has been read before
	for name, value := range fields {
		if all[name], _ = json.Marshal(value); value == nil { // plain values cannot fail
			delete(all, name)
		}
	}
	encoded, _ := json.Marshal(all)
	return append(encoded, '\n')
}
