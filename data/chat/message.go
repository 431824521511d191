// Package chat turns conversations into a model's input, by its own chat template,
// as transformers' apply_chat_template does. It also finds the tokens that the assistant wrote.
package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// The roles of most messages.
const (
	System    = "system"
	User      = "user"
	Assistant = "assistant"
	Tool      = "tool"
)

// A Message is one turn of a conversation.
type Message struct {
	Role, Content string
	// Fields holds the rest, such as tool_calls and reasoning_content, for the template to use.
	Fields map[string]json.RawMessage
	// Unscored says that an assistant's turn is only context, and not to be learnt from.
	Unscored bool
}

// A Conversation is some messages, and what the assistant may call in them.
type Conversation struct {
	Messages []Message
	// Tools is a JSON list of their schemas, or nil.
	Tools json.RawMessage
}

// roles has those that data sets use, under the names that templates know.
var roles = map[string]string{
	System: System, User: User, Assistant: Assistant, Tool: Tool, "developer": "developer", "ipython": "ipython", "function": "function",
	"human": User, "gpt": Assistant, "chatgpt": Assistant, "model": Assistant, "bot": Assistant,
	"function_call": Assistant, "observation": Tool,
}

// UnmarshalJSON takes role and content, or ShareGPT's from and value. Content may be a list of
// text parts. A field that is null counts as absent, and a weight of 0 sets Unscored.
func (m *Message) UnmarshalJSON(data []byte) error {
	var stored map[string]json.RawMessage
	if json.Unmarshal(data, &stored) != nil || stored == nil {
		return fmt.Errorf("a message is an object with a role and content, not %.40s", data)
	}
	*m = Message{Fields: make(map[string]json.RawMessage)}
	var role string
	var content json.RawMessage
	for key, value := range stored {
		switch name := strings.ToLower(key); {
		case string(value) == "null":
		case name == "role" || name == "from":
			_ = json.Unmarshal(value, &role) // anything but a string is no role
		case name == "content" || name == "value":
			content = value
		case name == "weight":
			m.Unscored = strings.Trim(string(value), "0.") == ""
		default:
			m.Fields[key] = value
		}
	}
	role = strings.ToLower(strings.TrimSpace(role))
	if m.Role = roles[role]; m.Role == "" {
		return fmt.Errorf("the role %q is not system, user, assistant or tool", role)
	}
	if content == nil && m.Fields["tool_calls"] == nil {
		return fmt.Errorf("a message of the %s has no content", m.Role)
	}
	if err := m.setContent(content); err != nil || role != "function_call" {
		return err
	}
	return m.makeCalls()
}

func (m *Message) setContent(content json.RawMessage) error {
	var parts []struct{ Type, Text string }
	switch {
	case content == nil || json.Unmarshal(content, &m.Content) == nil:
	case content[0] != '[' && content[0] != '{': // a number or a truth value
		m.Content = string(content)
	case json.Unmarshal(content, &parts) != nil:
		return fmt.Errorf("content is text or a list of text parts, not %.40s", content)
	}
	for _, part := range parts {
		if part.Type != "text" {
			return fmt.Errorf("content has a part of type %q, and only text is supported", part.Type)
		}
		m.Content += part.Text
	}
	return nil
}

// makeCalls turns ShareGPT's function_call, whose text is one call or a list of them, into tool_calls.
func (m *Message) makeCalls() error {
	calls := []json.RawMessage{json.RawMessage(m.Content)}
	if !json.Valid(calls[0]) {
		return errors.New("the value of a function_call is not JSON")
	}
	_ = json.Unmarshal(slices.Clone(calls[0]), &calls) // if it is a list
	var wrapped []string
	for _, call := range calls {
		wrapped = append(wrapped, fmt.Sprintf(`{"type": "function", "function": %s}`, call))
	}
	m.Content, m.Fields["tool_calls"] = "", json.RawMessage("["+strings.Join(wrapped, ", ")+"]")
	return nil
}
