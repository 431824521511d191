package language

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/data/chat"
	"github.com/scree-ml/scree/train/internal/reading"
)

// Layouts are the fields that a row of causal-lm may have, in the order of the constants below. The first that fits is taken.
var Layouts = [][]string{{"prompt", "completion"}, {"text"}, {"messages"}, {"conversations"}, {"instruction", "output"}}

const (
	pairLayout = iota
	textLayout
	messagesLayout
	shareGPTLayout
	alpacaLayout
)

// CheckColumns refuses a renamed field that no layout has.
func CheckColumns(columns map[string]string) error {
	return reading.CheckColumns(columns, append(slices.Concat(Layouts...), "input", "system", "history", "tools", "chosen", "rejected"))
}

// An Item is something to tokenize: a conversation or, if that is nil, a pair of texts.
type Item struct {
	Conversation       *chat.Conversation
	Prompt, Completion string
}

func (m *Model) itemsOf(layout int, row data.Row) ([]Item, error) {
	var item Item
	var err error
	switch layout {
	case pairLayout:
		item, err = m.Pair(row, "completion")
	case textLayout:
		_, err = row.Text("text") // so that CheckFields counts it as used
		err = cmp.Or(err, errors.New("plain text cannot be mixed with chats or pairs"))
	case alpacaLayout:
		item, err = alpaca(row)
	default:
		item, err = listed(row, Layouts[layout][0])
	}
	return []Item{item}, err
}

// messagesIn returns a field that is a list of messages, or nil if it is text.
func messagesIn(row data.Row, field string) (messages []chat.Message, err error) {
	raw, err := row.JSON(field)
	if raw == nil || err != nil {
		return nil, err
	}
	if raw[0] == '{' {
		raw = fmt.Appendf(nil, "[%s]", raw)
	}
	if err = json.Unmarshal(raw, &messages); err == nil {
		return messages, nil
	}
	if _, notText := row.Text(field); notText == nil && !roleKey.Match(raw) { // text that happens to be JSON
		return nil, nil
	}
	return nil, fmt.Errorf("%s: %w", field, err)
}

var (
	roleKey = regexp.MustCompile(`(?i)^\[\s*\{[^{]*"(role|from)"\s*:`)
	// pythonList matches what pandas writes into a cell for a list of messages.
	pythonList = regexp.MustCompile(`^\s*\[\s*\{\s*'(role|content|from|value)'\s*:`)
)

// textIn refuses a list of messages that is not JSON, which would otherwise be trained on as text.
func textIn(row data.Row, field string) (string, error) {
	text, err := row.Text(field)
	if pythonList.MatchString(text) {
		return "", fmt.Errorf("%s is a list as Python prints it, and not JSON; write the column with json.dumps, or save the table as .jsonl", field)
	}
	return text, err
}

func listed(row data.Row, field string) (Item, error) {
	messages, err := messagesIn(row, field)
	if messages == nil && err == nil {
		_, err = textIn(row, field)
		err = cmp.Or(err, fmt.Errorf("%s is not a list of messages in JSON", field))
	}
	if err != nil {
		return Item{}, err
	}
	return conversation(row, messages)
}

// conversation adds the row's system message and tools, if it has them.
func conversation(row data.Row, messages []chat.Message) (Item, error) {
	c := &chat.Conversation{Messages: messages}
	if row.Has("system") && (len(messages) == 0 || messages[0].Role != chat.System) {
		system, err := row.Text("system")
		if err != nil {
			return Item{}, err
		}
		c.Messages = slices.Insert(messages, 0, chat.Message{Role: chat.System, Content: system})
	}
	if row.Has("tools") {
		var err error
		if c.Tools, err = row.JSON("tools"); c.Tools == nil {
			return Item{}, cmp.Or(err, errors.New("tools is not a list of schemas in JSON"))
		}
	}
	return Item{Conversation: c}, nil
}

// alpaca makes one user turn of the instruction and the input. The output may be absent.
func alpaca(row data.Row) (Item, error) {
	var messages []chat.Message
	if row.Has("history") {
		var history [][2]string
		if raw, err := row.JSON("history"); err != nil || json.Unmarshal(raw, &history) != nil {
			return Item{}, errors.New("history is not a list of pairs of an instruction and its output")
		}
		for _, turn := range history {
			messages = append(messages, chat.Message{Role: chat.User, Content: turn[0]}, chat.Message{Role: chat.Assistant, Content: turn[1]})
		}
	}
	question, err := row.Text("instruction")
	if row.Has("input") && err == nil {
		var input string
		input, err = row.Text("input")
		question += "\n\n" + input
	}
	messages = append(messages, chat.Message{Role: chat.User, Content: question})
	if row.Has("output") && err == nil {
		var output string
		output, err = row.Text("output")
		messages = append(messages, chat.Message{Role: chat.Assistant, Content: output})
	}
	if err != nil {
		return Item{}, err
	}
	return conversation(row, messages)
}

// side returns a field as messages, of which text is one of that role, and whether it was a list.
func side(row data.Row, field, role string) (messages []chat.Message, isList bool, err error) {
	if messages, err = messagesIn(row, field); messages != nil || err != nil {
		return messages, true, err
	}
	text, err := textIn(row, field)
	return []chat.Message{{Role: role, Content: text}}, false, err
}

// Pair returns a row's prompt with the field that answers it, or alone if that is "". It is a conversation if either is a list of messages.
func (m *Model) Pair(row data.Row, answer string) (Item, error) {
	prompt, promptIsList, err := side(row, "prompt", chat.User)
	var completion []chat.Message
	var isList bool
	if answer != "" && err == nil {
		completion, isList, err = side(row, answer, chat.Assistant)
	}
	switch {
	case err != nil:
		return Item{}, err
	case !promptIsList && !isList && !m.AsChat:
		return Item{Prompt: prompt[0].Content, Completion: append(completion, chat.Message{})[0].Content}, nil
	case isList && len(completion) > 1 && completion[0].Role != chat.Assistant && completion[0].Role != chat.Tool:
		return LastAnswer(row, answer) // it repeats the prompt, as in many sets of preferences
	}
	for i := range prompt {
		prompt[i].Unscored = true
	}
	return conversation(row, append(prompt, completion...))
}

// LastAnswer returns a field that is a whole conversation, of which only the last turn is scored.
func LastAnswer(row data.Row, field string) (Item, error) {
	item, err := listed(row, field)
	for i := 0; err == nil && i < len(item.Conversation.Messages)-1; i++ {
		item.Conversation.Messages[i].Unscored = true
	}
	return item, err
}

// PromptLayouts are Layouts for rows that need no answer.
var PromptLayouts = [][]string{{"messages"}, {"conversations"}, {"instruction"}, {"prompt"}, {"text"}}

// Question returns a row of PromptLayouts without its last answer.
func (m *Model) Question(layout int, row data.Row) (item Item, err error) {
	switch field := PromptLayouts[layout][0]; field {
	case "text":
		item.Prompt, err = row.Text(field)
	case "prompt":
		item, err = m.Pair(row, "")
	case "instruction":
		item, err = alpaca(row)
	default:
		item, err = listed(row, field)
	}
	if c := item.Conversation; c != nil && len(c.Messages) > 0 && c.Messages[len(c.Messages)-1].Role == chat.Assistant {
		c.Messages = c.Messages[:len(c.Messages)-1]
	}
	return item, err
}
