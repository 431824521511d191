package chat

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ardanlabs/jinja"
	"github.com/ncruces/go-strftime"

	"github.com/scree-ml/scree/data/tokenizer"
)

// ErrNoTemplate is the error of [New] for a tokenizer that has none, as a base model's does not.
var ErrNoTemplate = errors.New("the tokenizer has no chat template")

// A Template is a tokenizer's chat template. It is safe for concurrent use.
type Template struct {
	tokenizer        *tokenizer.Tokenizer
	plain, withTools *jinja.Template
	closing          string // what follows the assistant's text, when that is the last turn
	end              int32  // the token in it that ends the turn, or -1
}

// New compiles the chat template of a tokenizer.
func New(t *tokenizer.Tokenizer) (*Template, error) {
	plain, withTools := t.ChatTemplates()
	if plain == "" {
		return nil, ErrNoTemplate
	}
	template, faults := &Template{tokenizer: t, end: -1}, make([]error, 2)
	template.plain, faults[0] = compile(plain)
	template.withTools, faults[1] = compile(withTools)
	if err := cmp.Or(faults...); err != nil {
		return nil, fmt.Errorf("the chat template: %w", err)
	}
	text, err := template.Render(Conversation{Messages: []Message{{Role: User, Content: "?"}, {Role: Assistant, Content: marker}}}, false)
	if err != nil {
		return nil, err
	}
	var found bool
	if _, template.closing, found = strings.Cut(text, marker); !found {
		return nil, errors.New("the chat template leaves out what the assistant says")
	}
	ids, err := t.Encode(template.closing)
	if at := slices.IndexFunc(ids, t.IsAdded); at >= 0 {
		template.end = ids[at]
	}
	return template, err
}

// marker stands in for a turn's text, to show where that lies.
const marker = "\U0010fffd"

func compile(source string) (*jinja.Template, error) {
	source, err := instrument(strings.TrimSuffix(strings.ReplaceAll(source, "\r\n", "\n"), "\n")) // as Jinja reads a file
	if err != nil {
		return nil, err
	}
	return jinja.Compile(source)
}

// EndOfTurn returns the token with which the assistant stops, if the template has one.
func (t *Template) EndOfTurn() (id int32, ok bool) { return max(t.end, 0), t.end >= 0 }

// Render returns the text of a conversation. With prompt, that ends with the start of the assistant's next turn.
func (t *Template) Render(c Conversation, prompt bool) (string, error) {
	v, err := valuesOf(c)
	if err != nil {
		return "", err
	}
	return t.render(v.messages, v.tools, prompt)
}

// Prompt returns the ids from which a model writes the assistant's next turn.
func (t *Template) Prompt(c Conversation) ([]int32, error) {
	text, err := t.Render(c, true)
	if err != nil {
		return nil, err
	}
	return t.tokenizer.Encode(text)
}

// values are a conversation as a template takes it.
type values struct {
	messages []jinja.Value
	tools    jinja.Value
}

func valuesOf(c Conversation) (v values, err error) {
	v = values{make([]jinja.Value, len(c.Messages)), jinja.None()}
	for i, m := range c.Messages {
		if v.messages[i], err = m.value(); err != nil {
			return v, err
		}
	}
	if c.Tools == nil {
		return v, nil
	}
	tools, err := valueOf(c.Tools)
	if err != nil || !tools.IsList() && !tools.IsNone() {
		return v, fmt.Errorf("tools is a list of schemas, not %.40s", c.Tools)
	}
	if tools.IsTruthy() {
		v.tools = tools
	}
	return v, nil
}

func (t *Template) render(messages []jinja.Value, tools jinja.Value, prompt bool) (text string, err error) {
	defer func() {
		if fault := recover(); fault != nil { // the library panics on a value of the wrong type
			err = fmt.Errorf("%v", fault)
		}
		if err != nil {
			err = fmt.Errorf("the chat template: %w", err)
		}
	}()
	variables := map[string]jinja.Value{
		"messages": jinja.NewList(slices.Clone(messages)), "tools": tools, "documents": jinja.None(), "add_generation_prompt": jinja.NewBool(prompt),
	}
	for name, token := range t.tokenizer.NamedTokens() {
		variables[name] = jinja.NewString(token)
	}
	functions := limits()
	functions["json_dumps"], functions["strftime_now"] = toJSON, now
	for name, f := range functions {
		variables[name] = jinja.NewCallable(name, f)
	}
	template := t.plain
	if !tools.IsNone() {
		template = t.withTools
	}
	if text, err = template.RenderValues(variables); len(text) > maxOutputBytes {
		return "", fmt.Errorf("it makes more than %d MiB", maxOutputBytes>>20)
	}
	return text, err
}

func now(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) { //nolint:unparam // the library sets the signature
	return jinja.NewString(strftime.Format(args[0].AsString(), time.Now())), nil
}
