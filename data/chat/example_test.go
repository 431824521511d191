package chat_test

import (
	"fmt"
	"log"

	"github.com/scree-ml/scree/data/chat"
	"github.com/scree-ml/scree/data/tokenizer"
)

func ExampleTemplate_Render() {
	t, err := chat.Install(tokenizer.Bytes(), `{% for m in messages %}<|{{ m.role }}|>{{ m.content }}<|end|>{% endfor %}`+
		`{% if add_generation_prompt %}<|assistant|>{% endif %}`)
	if err != nil {
		log.Fatal(err)
	}
	template, err := chat.New(t)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(template.Render(chat.Conversation{Messages: []chat.Message{{Role: chat.User, Content: "Hello"}}}, true))
	// Output: <|user|>Hello<|end|><|assistant|> <nil>
}
