package textgen

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/scree-ml/scree/data/chat"
	"github.com/scree-ml/scree/generate"
)

// A Chat is a conversation with a model, which keeps its cache between turns. It serves one goroutine.
type Chat struct {
	// Conversation is all that has been said. It may be changed between turns.
	chat.Conversation
	generator *Generator
	session   *generate.Session
}

// NewChat starts one, with a system message unless that is empty. It fails if the model has no chat template.
func (g *Generator) NewChat(system string) (*Chat, error) {
	if _, err := g.encoder.Template(); err != nil {
		return nil, err
	}
	c := &Chat{generator: g, session: generate.NewSession(g.Model)}
	if system != "" {
		c.Messages = []chat.Message{{Role: chat.System, Content: system}}
	}
	return c, nil
}

// Send yields the answer to a user's message as it comes. Both are then added to the conversation, unless there was an error.
func (c *Chat) Send(ctx context.Context, message string, options Options) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		asked := c.Conversation
		asked.Messages = append(slices.Clip(asked.Messages), chat.Message{Role: chat.User, Content: message})
		prompt, err := c.generator.Conversation(asked)
		if err != nil {
			yield("", err)
			return
		}
		var answer strings.Builder
		for text, err := range c.generator.stream(ctx, c.session, prompt, options) {
			answer.WriteString(text)
			if more := yield(text, err); err != nil {
				return
			} else if !more {
				break
			}
		}
		c.Messages = slices.Concat(asked.Messages, []chat.Message{{Role: chat.Assistant, Content: answer.String()}})
	}
}
