package chat_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/scree-ml/scree/data/chat"
	"github.com/scree-ml/scree/data/tokenizer"
	"github.com/scree-ml/scree/internal/testutil"
	"github.com/scree-ml/scree/internal/textfile"
)

// marked gives the text of ids, with each scored stretch in brackets.
func marked(t *tokenizer.Tokenizer, ids []int32, scored []bool) (text string) {
	for first, end := 0, 1; first < len(ids); end++ {
		if end < len(ids) && scored[end] == scored[first] {
			continue
		}
		if part := t.Decode(ids[first:end]); scored[first] {
			text += "⟦" + part + "⟧"
		} else {
			text += part
		}
		first = end
	}
	return text
}

// afterTheEnd is what TRL scores beyond the token that ends a turn, at which a model has stopped.
var afterTheEnd = regexp.MustCompile(`(\|>|_turn>)(\n?(?:</s>)?)⟧`)

func TestRealTemplatesMatchTransformers(t *testing.T) {
	folder := os.Getenv("SCREE_TEST_CHATS")
	if folder == "" {
		t.Skip("run testdata/make_cases.py, and set SCREE_TEST_CHATS")
	}
	var all map[string][]struct {
		chat.Conversation
		Text        string
		IDs, Prompt []int32
		Mask        []int
	}
	testutil.Must(t, textfile.ReadJSON(filepath.Join(folder, "chats.json"), &all))
	for name, cases := range all {
		tk, err := tokenizer.Load(t.Context(), filepath.Join(folder, name))
		testutil.Must(t, err)
		template, err := chat.New(tk)
		testutil.Must(t, err)
		for i, c := range cases {
			ids, scored, err := template.Encode(c.Conversation)
			if text, _ := template.Render(c.Conversation, false); text != c.Text || !slices.Equal(ids, c.IDs) {
				t.Errorf("%s, chat %d: got %q, %v; want %q", name, i, text, err, c.Text)
			}
			if err != nil {
				continue
			}
			if prompt, err := template.Prompt(chat.Conversation{Messages: c.Messages[:len(c.Messages)-1], Tools: c.Tools}); !slices.Equal(prompt, c.Prompt) {
				t.Errorf("%s, chat %d: the prompt is %q, %v", name, i, tk.Decode(prompt), err)
			}
			got, theirs := marked(tk, ids, scored), make([]bool, len(ids))
			for at, bit := range c.Mask {
				theirs[at] = bit == 1
			}
			if want := afterTheEnd.ReplaceAllString(marked(tk, ids, theirs), "$1⟧$2"); c.Mask != nil && got != want {
				t.Errorf("%s, chat %d: scored\n%q, want\n%q", name, i, got, want)
			} else if c.Mask == nil {
				t.Logf("%s, chat %d: %q", name, i, regexp.MustCompile(`(?s).{0,14}⟦.*?⟧.?`).FindAllString(got, -1))
			}
		}
	}
}

func install(t *testing.T, source string) (*tokenizer.Tokenizer, *chat.Template, error) {
	t.Helper()
	tk, err := chat.Install(tokenizer.Bytes(), source)
	if err != nil {
		return nil, nil, err
	}
	folder := t.TempDir()
	testutil.Must(t, tk.Save(folder))
	tk, err = tokenizer.Load(t.Context(), folder)
	testutil.Must(t, err)
	template, err := chat.New(tk)
	return tk, template, err
}

func TestOnlyTheAssistantsTurnsAreScored(t *testing.T) {
	var c chat.Conversation
	testutil.Must(t, json.Unmarshal([]byte(`{"messages": [{"from": "human", "value": "a"}, {"role": "Assistant", "content": [{"type": "text", "text": "why|a"}]},
		{"role": "user", "content": 2}, {"role": "assistant", "content": "b", "weight": 0}, {"role": "user", "content": "c"}, {"role": "assistant", "content": "so|c"}]}`), &c))
	for source, want := range map[string]string{
		chat.ChatML: "<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n⟦why|a<|im_end|>⟧\n<|im_start|>user\n2<|im_end|>\n<|im_start|>assistant\nb<|im_end|>\n" +
			"<|im_start|>user\nc<|im_end|>\n<|im_start|>assistant\n⟦so|c<|im_end|>⟧\n",
		// It drops the thoughts of earlier turns, and marks the last question.
		`{% for m in messages %}{{ '*' if m.role == 'user' and loop.revindex < 3 else '' }}{{ m.role }}: {{ m.content if loop.last else m.content.split('|')[-1] }}<|e|>` +
			`{% endfor %}{{ 'assistant: ' if add_generation_prompt else '' }}`: "user: a<|e|>assistant: ⟦a<|e|>⟧user: 2<|e|>assistant: b<|e|>*user: c<|e|>assistant: ⟦so|c<|e|>⟧",
		// It has no token to end a turn.
		"{% for m in messages %}{{ m.role[0] }}={{ m.content }};;{% endfor %}{{ 'a=' if add_generation_prompt else '' }}": "u=a;;a=⟦why|a;;⟧u=2;;a=b;;u=c;;a=⟦so|c;;⟧",
	} {
		tk, template, err := install(t, source)
		testutil.Must(t, err)
		ids, scored, err := template.Encode(c)
		testutil.Must(t, err)
		if got := marked(tk, ids, scored); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestToJSONIsPythons(t *testing.T) {
	_, template, err := install(t, "{{ messages[-1].content }}{{ tools | tojson }}\n  {% if tools %}\n{{ tools|tojson(indent=1) }}\n  {% endif %}\n")
	testutil.Must(t, err)
	got, err := template.Render(chat.Conversation{Messages: []chat.Message{{}}, Tools: []byte(`[{"z":"<é\n","a":[1.0,1e-7,2,null,{}]}]`)}, false)
	const want = `[{"z": "<é\n", "a": [1.0, 1e-07, 2, null, {}]}]` + "\n[\n {\n  \"z\": \"<é\\n\",\n  \"a\": [\n   1.0,\n   1e-07,\n   2,\n   null,\n   {}\n  ]\n }\n]\n"
	if got != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestARunawayTemplateIsStopped(t *testing.T) {
	for source, want := range map[string]string{
		`{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}`:                                             "calls of macros",
		`{% for i in range(10000000000) %}{% endfor %}`:                                               "range is too long",
		`{{ 'x' * 1000000000000 }}`:                                                                   "too much text",
		`{% for i in range(70) %}{{ 'x' * 1000000 }}{% endfor %}`:                                     "more than 64 MiB",
		`{% set n = namespace(s='x') %}{% for i in range(99) %}{% set n.s = n.s + n.s %}{% endfor %}`: "1 GiB",
		`{{ raise_exception('no such role') }}`:                                                       "no such role",
		`{{ messages[0].content }}`:                                                                   "leaves out what the assistant says",
	} {
		_, _, err := install(t, source)
		testutil.Fails(t, err, want)
	}
}
