package examples

import (
	"slices"
	"strings"
	"testing"

	"github.com/scree-ml/scree/data/table"
	"github.com/scree-ml/scree/data/tokenizer"
	"github.com/scree-ml/scree/internal/testing/testutil"
)

func textsOf(t *testing.T, format, name, content string) (texts []string, err error) {
	files, err := table.Find(t.Context(), format, testutil.WriteFile(t, t.TempDir(), name, content))
	if err != nil {
		return nil, err
	}
	err = files.Read(t.Context(), [][]string{{"text"}}, func(_ int, row table.Row) error {
		text, err := row.Text("text")
		texts = append(texts, text)
		return err
	}, nil)
	return texts, err
}

func TestRowsAreWhatTheUserMeant(t *testing.T) {
	for _, c := range []struct {
		format, name, content string
		want                  []string
	}{
		{"", "a.csv", "id,text\r1,Hello\r", []string{"Hello"}},
		{"", "a.csv", "id, text\n1, a\n2, \" b, c\"\n", []string{"a", " b, c"}},
		{"", "a.csv", "id,text\n1, a\n", []string{" a"}},
		{"", "a.csv", "id,text\n1,\"a\rb\"\n", []string{"a\rb"}},
		{"", "a.tsv", "id\ttext\n1\t\"It begins\n2\tgoes on\n3\tends here\"\n", []string{`"It begins`, "goes on", `ends here"`}},
		{"", "a.tsv", "text\tid\n\"It begins\t1\nends here\"\t2\n", []string{`"It begins`, `ends here"`}},
		{"", "a.tsv", "id\ttext\n1\t\"Quoted\"\n2\tA 5\" nail\n", []string{`"Quoted"`, `A 5" nail`}},
		{"", "a.tsv", "id\ttext\n1\t\"Hi,\" she said\n", []string{`"Hi," she said`}},
		{"", "a.tsv", "\"id\"\t\"text\"\n1\t\"A 5\"\" nail\"\n2\t\"a\tb\"\n3\t\"c\nd\"\n", []string{`A 5" nail`, "a\tb", "c\nd"}},
		{"plain-tsv", "a.tsv", "text\n\"a\nb\"\n", []string{`"a`, `b"`}},
		{"csv", "a.tsv", "text\n\"a\nb\"\n", []string{"a\nb"}},
		{"JSONL", "a.dat", `{"text": 4} {"text": 1.50} {"text": 12345678901234567890} {"text": true}`, []string{"4", "1.50", "12345678901234567890", "true"}},
		{"", "a.xlsx", workbookOf(t, map[string][][]any{"Sheet1": {{"id", "text"}, {1, 4}, {2}}}), []string{"4", ""}},
	} {
		if got, err := textsOf(t, c.format, c.name, c.content); err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%.60q gave %q, %v; want %q", c.content, got, err, c.want)
		}
	}
}

func TestAmbiguousTablesAreRefused(t *testing.T) {
	filler, sheet := strings.Repeat("1\tplain\n", 10_000), [][]any{{"text"}, {"a"}}
	_, err := textsOf(t, "", "a.tsv", "id\ttext\n1\t\"a\"\n"+filler+"2\t5\" nail\n")
	testutil.Fails(t, err, "a.tsv:10003: quotes are text here, but enclose a field on line 2")
	_, err = textsOf(t, "", "a.xlsx", workbookOf(t, map[string][][]any{"Train": sheet, "Test": sheet}))
	testutil.Fails(t, err, "all have the fields")
	_, err = textsOf(t, "yaml", "a.txt", "")
	testutil.Fails(t, err, `"yaml" is not a format`)
}

func TestALongQuotedTSVIsNotMisjudgedByItsStart(t *testing.T) {
	got, err := textsOf(t, "", "a.tsv", "id\ttext\n"+strings.Repeat("1\t\""+strings.Repeat("line\n", 999)+"\"\n", 20))
	if err != nil || len(got) != 20 {
		t.Errorf("got %d rows, %v", len(got), err)
	}
}

func TestTheFormatTextTakesAFileAsItIs(t *testing.T) {
	const content = `{"text": "a"}`
	files, err := table.Find(t.Context(), "text", testutil.WriteFile(t, t.TempDir(), "a.json", content))
	testutil.Must(t, err)
	if tokens, err := tokensOf(t, tokenizer.Bytes(), files); err != nil || len(tokens) != len(content) {
		t.Errorf("got %v, %v", tokens, err)
	}
}
