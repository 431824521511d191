package examples

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"
	"github.com/xuri/excelize/v2"

	"github.com/scree-ml/scree/data/table"
	"github.com/scree-ml/scree/data/tokenizer"
	"github.com/scree-ml/scree/internal/testing/testutil"
)

func filesOf(t *testing.T, field, name, content string) *table.Files {
	t.Helper()
	files, err := table.Find(t.Context(), "", testutil.WriteFile(t, t.TempDir(), name, content))
	testutil.Must(t, err)
	if field != "" {
		return files.Renamed(map[string]string{"text": field})
	}
	return files
}

// tokensOf returns all the tokens of a language model's data.
func tokensOf(t *testing.T, small *tokenizer.Tokenizer, files *table.Files) (tokens []int32, err error) {
	set, err := (&Encoder{Tokenizer: small}).Read(t.Context(), files, NextToken)
	if err != nil {
		return nil, err
	}
	for ids, err := range set.Tokens() {
		testutil.Must(t, err)
		tokens = append(tokens, ids...)
	}
	return tokens, set.Close()
}

func readBytes(t *testing.T, files *table.Files, limit int) (*Set, error) {
	return (&Encoder{Tokenizer: tokenizer.Bytes(), Limit: limit, Ends: []int32{9}}).Read(t.Context(), files, NextToken)
}

func TestFoldersAndGlobs(t *testing.T) {
	folder := t.TempDir()
	for _, name := range []string{"b.txt", "a.txt", "sub/c.md", ".hidden", ".git/d"} {
		testutil.WriteFile(t, folder, name, name)
	}
	files, err := table.Find(t.Context(), "", folder, filepath.Join(folder, "*.txt"))
	testutil.Must(t, err)
	tokens, err := tokensOf(t, tokenizer.Bytes(), files)
	if got, want := tokenizer.Bytes().Decode(tokens), "a.txtb.txtsub/c.mda.txtb.txt"; got != want {
		t.Errorf("read %q, %v; want %q", got, err, want)
	}
}

func gzipped(content string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(content))
	_ = w.Close()
	return out.String()
}

func parquetOf(t *testing.T, texts ...*string) string {
	type row struct {
		ID   int64   `parquet:"id"`
		Text *string `parquet:"text,optional"`
	}
	var rows []row
	for _, text := range texts {
		rows = append(rows, row{Text: text})
	}
	var out bytes.Buffer
	testutil.Must(t, parquet.Write(&out, rows))
	return out.String()
}

func zstdOf(t *testing.T, content string) string {
	w, err := zstd.NewWriter(nil)
	testutil.Must(t, err)
	return string(w.EncodeAll([]byte(content), nil))
}

func tarOf(content string) string {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	_ = w.AddFS(fstest.MapFS{"a.txt": {Data: []byte(content)}})
	_ = w.Close()
	return out.String()
}

func workbookOf(t testing.TB, sheets map[string][][]any) string {
	book := excelize.NewFile()
	for name, rows := range sheets {
		_, err := book.NewSheet(name)
		testutil.Must(t, err)
		for i, row := range rows {
			testutil.Must(t, book.SetSheetRow(name, fmt.Sprint("A", i+1), &row))
		}
	}
	out, err := book.WriteToBuffer()
	testutil.Must(t, err)
	return out.String()
}

func littleEndian(values ...any) string {
	var out []byte
	for _, v := range values {
		out, _ = binary.Append(out, binary.LittleEndian, v)
	}
	return string(out)
}

func TestEveryFormatGivesTheSameTokens(t *testing.T) {
	small, err := changed(t, func(object) {})
	testutil.Must(t, err)
	const joined = "a, \"b\"\nc<|endoftext|>é"
	want, err := small.Encode(joined)
	testutil.Must(t, err)
	var short []uint16
	for _, id := range want {
		short = append(short, uint16(id))
	}
	const lines, rows = `{"id": 1, "text": "a, \"b\"\nc"}` + "\n" + `{"text": "\u00e9"}`, "id,text\n1,\"a, \"\"b\"\"\nc\"\n2,é\n"
	for name, content := range map[string]string{
		"a.txt": joined, "a.txt.GZ": gzipped(joined), "a.jsonl": lines, "b.jsonl.gz": gzipped(lines),
		"c.JSONL":    "\ufeff\r\n" + strings.ReplaceAll(lines, "}\n", "}\r\n  \r\n") + "\r\n\r\n",
		"a.csv":      rows,
		"b.csv":      "\ufeff\r\n" + strings.NewReplacer("\n2", "\r\n\r\n \r\n2", "\n", "\r\n", "text", " Text").Replace(strings.TrimSpace(rows)),
		"c.csv":      strings.NewReplacer("id,", "id;", "1,", "1;", "2,", "2;").Replace(rows),
		"a.tsv":      strings.NewReplacer("id,", "id\t", "1,", "1\t", "2,", "2\t").Replace(rows),
		"a.json":     "\n[" + strings.Replace(lines, "}\n", "},\n", 1) + "]\n",
		"lines.json": lines, "c4.json.gz": gzipped(lines), "a.jsonl.zst": zstdOf(t, lines),
		"cr.csv":      strings.ReplaceAll(rows, "\n", "\r"),
		"title.csv":   "sep=,\nExport of texts,\n,\n" + strings.Replace(rows, "\n2,", "\n,\nid,text\n2,", 1),
		"a.xlsx":      workbookOf(t, map[string][][]any{"Notes": {{"about"}}, "Data": {{"Export"}, {}, {"id", "Text"}, {1, "a, \"b\"\nc", "aside"}, {}, {2, "é"}}}),
		"a.parquet":   parquetOf(t, new("a, \"b\"\nc"), new("é")),
		"nanogpt.bin": littleEndian(short),
		"llmc.bin":    littleEndian([256]int32{20240520, 1, int32(len(want))}, short),
		"wide.bin":    littleEndian([256]int32{20240801, 7, int32(len(want))}, want),
	} {
		tokens, err := tokensOf(t, small, filesOf(t, "", name, content))
		if err != nil || !slices.Equal(tokens, want) {
			t.Errorf("%s gave %+v, %v; want %v", name, tokens, err, want)
		}
	}
}

func TestANamedFieldWinsOverPairs(t *testing.T) {
	files := filesOf(t, "Prompt", "a.jsonl", `{"prompt": "a", "completion": "b"}`)
	if tokens, err := tokensOf(t, tokenizer.Bytes(), files); err != nil || !slices.Equal(tokens, []int32{'a'}) {
		t.Errorf("got %+v, %v", tokens, err)
	}
}

func TestPairsScoreOnlyTheCompletion(t *testing.T) {
	set, err := readBytes(t, filesOf(t, "", "a.csv", "prompt,completion\nab,c\nd,efg\n"), 4)
	testutil.Must(t, err)
	if got := shown(t, set); got != "ab⟦c\t⟧|d⟦efg\t⟧" {
		t.Errorf("got %q", got)
	}
}

// shown returns the parts of a set of bytes.
func shown(t *testing.T, set *Set) string {
	var parts []string
	testutil.Must(t, set.Each(func(_ int, e Example) {
		for _, part := range e.Parts {
			parts = append(parts, part.Show(tokenizer.Bytes()))
		}
	}))
	return strings.Join(parts, "|")
}

var brokenFiles = []struct{ name, content, want string }{
	{"a.jsonl", "{\"text\": \"a\"}\n\n{\"text\": ", "a.jsonl:3: not one JSON object"},
	{"a.jsonl", `{"text": null}`, `a.jsonl:1: field "text" is not a string`},
	{"a.jsonl", "{\"text\": \"a\"}\n{\"text\": \"\xe9\"}", "a.jsonl:2: byte 0xe9 is not UTF-8"},
	{"a.jsonl", "{\"text\": \"a\"}\n{\"prompt\": \"a\", \"completion\": \"b\"}", "a.jsonl:2: plain text cannot be mixed"},
	{"a.jsonl", `{"prompt": "abc", "completion": "defg"}`, "a.jsonl:1: the row needs a sequence length of 7, not 4"},
	{"a.jsonl", `{"prompt": "", "completion": "d"}`, "a.jsonl:1: the prompt is empty"},
	{"a.csv", "id,body\n1,a", `a.csv:1: there is no field "text" among ["id" "body"]`},
	{"a.csv", "text,text\na,b", "a.csv:1: more than one field"},
	{"a.csv", "id,text\n1,a\n2,b,c", "a.csv:3: the row has 3 fields, and the header 2"},
	{"a.csv", "text\n\"open\nmore", "a.csv:2: extraneous or missing"},
	{"a.csv", "text\na\n\xff", "a.csv:3: byte 0xff"},
	{"a.txt.gz", gzipped("some text")[:15], "a.txt.gz is cut short"},
	{"a.bin.gz", gzipped("some text.")[:15], "a.bin.gz is cut short"},
	{"a.txt.zst", "not compressed", "a.txt.zst is cut short or damaged"},
	{"a.json", "[{\"text\": \"a\"},\n 7]", "a.json:2: not one JSON object, but 7"},
	{"a.json", "[{\"text\": \"a\"},\n", "a.json:2: not one JSON object: the file is cut short"},
	{"a.json", "[{\"text\": \"a\"}", "the file is cut short"},
	{"a.csv", "Export\nid;body\n1;a, b, c", `a.csv:2: there is no field "text" among ["id" "body"]`},
	{"a.json", `{"data": [{"text": "a"}]}`, `a.json:1: there is no field "text" among ["data"]`},
	{"a.jsonl", `{"text": ["a"]}`, `field "text" is not a string or a number`},
	{"a.csv", "id,body\n1,text\n2,b", `a.csv:1: there is no field "text"`},
	{"a.tsv", "text\n\"It begins\nand\nends here\"\n", "a.tsv:2: lines 2 to 4 are either one quoted field or a row each"},
	{"a.txt", `{"prompt": "a", "completion": "b"}`, "a.txt looks like json rows"},
	{"a.txt", "prompt\tcompletion\na\tb\n", "a.txt looks like tsv rows"},
	{"a.txt", "H\x00i\x00", "a.txt:1: a NUL byte is not text; the file is binary, or UTF-16"},
	{"a.txt", gzipped("text"), "a.txt holds .gz data"},
	{"a.tar", tarOf("text"), "a.tar holds .tar data"},
	{"a.tar.gz", gzipped(tarOf("text")), "a.tar.gz holds .tar data"},
	{"a.zip", "PK\x03\x04\x14\x00\x00\x00", "a.zip holds .zip data"},
	{"a.png", "\x89PNG\r\n\x1a\n\x00\x00", "a.png holds .png data"},
	{"a.pdf", "%PDF-1.4\n", "a.pdf holds .pdf data"},
	{"a.bin", "PK\x03\x04\x14\x00\x00\x00", "not bare tokens"},
	{"a.jsonl", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"},
	{"a.xlsx", "id,text", "not a whole .xlsx workbook"},
	{"a.bin", "odd", "not a whole number of 2-byte tokens"},
	{"a.bin", littleEndian([256]int32{20240520, 1, 5}, uint16(1)), "has 1 tokens, and its header says 5"},
	{"a.parquet", "PAR1 and so on", "not a whole Parquet file"},
}

func TestBrokenFilesAreNamed(t *testing.T) {
	for _, c := range append(brokenFiles, struct{ name, content, want string }{"a.parquet", parquetOf(t, new("a"), nil), `a.parquet:2: field "text" is not`}) {
		_, err := readBytes(t, filesOf(t, "", c.name, c.content), 4)
		testutil.Fails(t, err, c.want)
	}
}

// Whatever a file holds, it gives usable examples or an error that names it.
func FuzzFiles(f *testing.F) {
	names := []string{"a.txt", "a.jsonl", "a.csv", "a.bin", "a.txt.gz", "a.bin.gz", "a.parquet", "a.json", "a.tsv", "a.txt.zst", "a.xlsx"}
	for _, c := range brokenFiles {
		for _, content := range testutil.Mutants(c.content) {
			f.Add(uint8(max(slices.Index(names, c.name), 0)), content)
		}
	}
	f.Add(uint8(2), "prompt;completion\na;b\n")
	f.Add(uint8(8), "id\ttext\n1\t\"a\nb\"\n2\t5\" nail\n")
	f.Add(uint8(10), workbookOf(f, map[string][][]any{"Sheet1": {{"text"}, {"a"}}}))
	f.Fuzz(func(t *testing.T, kind uint8, content string) {
		name := names[int(kind)%len(names)]
		set, err := readBytes(t, filesOf(t, "", name, content), 8)
		if err != nil {
			testutil.Fails(t, err, name)
			return
		}
		testutil.Must(t, set.Each(func(i int, e Example) {
			if p := e.Parts[0]; p.Len() < 1 || p.Len() > 8 || slices.Min(p.IDs) < 0 {
				t.Errorf("example %d is %v", i, e)
			}
		}))
	})
}
