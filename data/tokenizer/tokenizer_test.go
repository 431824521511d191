package tokenizer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/scree-ml/scree/internal/host/textfile"
	"github.com/scree-ml/scree/internal/testing/testutil"
)

// cases is what testdata/make_cases.py writes.
type cases struct {
	Texts, Documents []string
	Parts            []json.RawMessage
	Cases            map[string]struct {
		Spec      map[string]int
		Checksums string
	}
}

func readCases(t *testing.T, folder string) (c cases) {
	testutil.Must(t, textfile.ReadJSON(filepath.Join(folder, "cases.json"), &c))
	return c
}

func (c cases) load(t *testing.T, name string) *Tokenizer {
	t.Helper()
	spec := make(map[string]json.RawMessage)
	for key, part := range c.Cases[name].Spec {
		spec[key] = c.Parts[part]
	}
	encoded, err := json.Marshal(spec)
	testutil.Must(t, err)
	tokenizer, err := Load(t.Context(), testutil.WriteFile(t, t.TempDir(), specFile, string(encoded)))
	testutil.Must(t, err)
	return tokenizer
}

// describe gives text number i in the form whose checksum the script takes. Python counts offsets in characters.
func describe(t *testing.T, tokenizer *Tokenizer, texts []string, i int) string {
	sources, options := []string{texts[i]}, Options{}
	if i%5 == 4 {
		sources = append(sources, texts[i-1])
	}
	if i%5 == 4 || i%7 == 6 {
		empty, _ := tokenizer.Tokenize(options, make([]string, len(sources))...)
		options.MaxLength = 44 + len(empty.IDs)
	}
	e, err := tokenizer.Tokenize(options, sources...)
	of := e.Sequences
	if i%5 != 4 && i%7 == 6 {
		sources = strings.Split(texts[i], " ")
		e, err = tokenizer.TokenizeWords(options, sources)
		of = e.Words
	}
	testutil.Must(t, err)
	var offsets []int
	for j, s := range e.Offsets {
		source := sources[max(of[j], 0)]
		offsets = append(offsets, utf8.RuneCountInString(source[:s.Start]), utf8.RuneCountInString(source[:s.End]))
	}
	return fmt.Sprintf("%v%v%v%v%s", e.IDs, e.Types, e.Words, offsets, tokenizer.Decode(e.IDs))
}

func checksum(text string) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(text))) }

func TestAgainstHuggingFace(t *testing.T) {
	c := readCases(t, cmp.Or(os.Getenv("SCREE_TEST_TOKENIZERS"), "testdata"))
	for name, want := range c.Cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tokenizer, wrong := c.load(t, name), 0
			for i, sum := range strings.Fields(want.Checksums) {
				var text, got string
				if i < len(c.Texts) {
					text, got = c.Texts[i], describe(t, tokenizer, c.Texts, i)
				} else {
					text = c.Documents[i-len(c.Texts)]
					ids, err := tokenizer.Encode(text)
					testutil.Must(t, err)
					got = fmt.Sprint(ids)
				}
				if checksum(got) != sum {
					if wrong++; wrong <= 3 {
						t.Errorf("text %d, %+.300q, gave %+.600q", i, text, got)
					}
				}
			}
			if wrong > 0 {
				t.Errorf("%d texts differ", wrong)
			}
		})
	}
}

var kinds = []string{"gpt2", "roberta", "llama3", "NFKC", "Strip", "llama2", "mistral", "affixes", "bert", "unigram"}

// The oracle is the encoding of the whole text at once, which the test above checks.
func TestALongTextStreamsToTheSameIDs(t *testing.T) {
	c, rng := readCases(t, "testdata"), rand.New(rand.NewPCG(1, 2))
	for _, name := range kinds {
		tokenizer := c.load(t, name)
		for _, pieces := range [][]string{c.Texts, {"="}, {"1", "22"}, {"the", "a", "cat"}, {"石", "é", "，"}, {"a\n", strings.Repeat(" ", 5000), "\n", "<mask>"}} {
			var text strings.Builder
			for text.Len() < 5*windowBytes {
				text.WriteString(pieces[rng.IntN(len(pieces))])
			}
			whole, err := tokenizer.Tokenize(Options{Bare: true}, text.String())
			testutil.Must(t, err)
			stream, got := tokenizer.NewStream(), []int32(nil)
			for part := range slices.Chunk([]byte(text.String()), 50_001) {
				ids, err := stream.Write(string(part))
				testutil.Must(t, err)
				got = append(got, ids...)
			}
			held := len(stream.text)
			ids, err := stream.Close()
			testutil.Must(t, err)
			if !slices.Equal(append(got, ids...), whole.IDs) {
				t.Errorf("%s gave other ids for %.20q", name, pieces[0])
			}
			if oneWord := len(whole.IDs) < 100; held > 3*windowBytes && !oneWord && pieces[0] != "a\n" {
				t.Errorf("%s held %d bytes of %.20q", name, held, pieces[0])
			}
			if testing.Short() {
				break
			}
		}
	}
}

func TestAPrinterGivesWholeCharactersOfTheDecodedText(t *testing.T) {
	c := readCases(t, "testdata")
	for _, name := range []string{"gpt2", "mistral", "bert", "unigram bytes"} {
		tokenizer := c.load(t, name)
		ids, err := tokenizer.Encode("the жар, кот  and ひらがな can't")
		testutil.Must(t, err)
		for cut := range ids {
			text, printer := tokenizer.Decode(ids[:cut]), tokenizer.NewPrinter(ids[:cut])
			if strings.ContainsRune(text, utf8.RuneError) {
				continue
			}
			for _, id := range ids[cut:] {
				text += printer.Add(id)
			}
			if want := tokenizer.Decode(ids); text != want || printer.Flush() != "" {
				t.Errorf("%s printed %q after %d ids, want %q", name, text, cut, want)
			}
		}
	}
}

func TestVocabTxtAlone(t *testing.T) {
	folder := t.TempDir()
	path := testutil.WriteFile(t, folder, "vocab.txt", "\ufeff[PAD]\r\n[UNK]\r\n[CLS]\r\n[SEP]\r\nun\r\n##e\r\nUn\r\n!\r\n")
	for settings, want := range map[string][]int32{"{}": {2, 4, 5, 7, 0, 3}, `{"do_lower_case": false}`: {2, 1, 7, 0, 3}} {
		testutil.WriteFile(t, folder, settingsFile, settings)
		for _, name := range []string{folder, path} {
			tokenizer, err := Load(t.Context(), name)
			testutil.Must(t, err)
			if e, err := tokenizer.Tokenize(Options{}, "Uné![PAD]"); err != nil || !slices.Equal(e.IDs, want) {
				t.Errorf("with %s, got %v, %v; want %v", settings, e.IDs, err, want)
			}
		}
	}
	testutil.WriteFile(t, folder, settingsFile, `{"tokenizer_class": "BertJapaneseTokenizer"}`)
	_, err := Load(t.Context(), folder)
	testutil.Fails(t, err, "BertJapaneseTokenizer")
}

func TestPatternsThatWouldBeMisreadOrHangAreRefused(t *testing.T) {
	for source, want := range map[string]string{
		`\G`: `\G is not`, `(?~a)`: "the group", `\p{Emoji}`: `"Emoji"`, `(?i)ss`: "ligature", `(a`: "not closed", `a)`: "closes no group", `\2`: "refers to no",
		`[b-a]`: "is empty", strings.Repeat("(", 200): "nests",
	} {
		_, err := patternSpec{Regex: source}.compile()
		testutil.Fails(t, err, want)
	}
	matches, err := patternSpec{Regex: `a*a*a*a*a*a*a*a*b`}.compile()
	testutil.Must(t, err)
	testutil.Fails(t, matches(strings.Repeat("a", 200), func(int, int) {}), "backtracks too much")
}
