package tokenizer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/scree-ml/scree/internal/host/textfile"
)

// The files that came before tokenizer.json hold only a model. The other stages come from the class that reads them.

// readVocabAndMerges reads GPT-2's pair of files, which RoBERTa has too.
func (l *loader) readVocabAndMerges(path string) error {
	roberta, err := l.isClass("Roberta", "GPT2", "PreTrained", "")
	if err != nil {
		return err
	}
	var vocab map[string]int
	if err := l.read("vocab.json", path, &vocab); err != nil {
		return err
	}
	if path, err = l.repo.File(l.ctx, "merges.txt"); err != nil {
		return err
	}
	if l.files["merges.txt"], err = textfile.Read(path); err != nil {
		return err
	}
	bytes := stageSpec{Type: "ByteLevel"}
	l.spec = spec{PreTokenizer: bytes, Decoder: bytes, Model: modelSpec{Type: "BPE", Vocab: l.files["vocab.json"]}}
	for line := range strings.SplitSeq(string(l.files["merges.txt"]), "\n") {
		if line != "" && !strings.HasPrefix(line, "#version") {
			l.spec.Model.Merges = append(l.spec.Model.Merges, mergeOf(line))
		}
	}
	s := &l.settings
	special := []addedToken{{Content: endOfText}}
	switch {
	case roberta:
		special = []addedToken{{Content: "<s>"}, {Content: "</s>"}, {Content: "<unk>"}, {Content: "<pad>"}, {Content: "<mask>", LStrip: true}}
		l.spec.PostProcessor = stageSpec{
			Type: "RobertaProcessing", Cls: namedID{int32(vocab["<s>"])}, Sep: namedID{int32(vocab["</s>"])}, AddPrefixSpace: cmp.Or(s.AddPrefixSpace, new(false)),
		}
	case s.AddBOS || s.AddEOS:
		return unsupported("add_bos_token or add_eos_token, without %s,", specFile)
	}
	return l.readAddedTokens(vocab, special)
}

// readWordPieces reads BERT's list of tokens.
func (l *loader) readWordPieces(path string) (err error) {
	if _, err := l.isClass("Bert", "DistilBert", "Electra", "MobileBert", "PreTrained", ""); err != nil {
		return err
	}
	if l.files["vocab.txt"], err = textfile.Read(path); err != nil {
		return err
	}
	vocab, s := make(map[string]int), &l.settings
	for id, token := range strings.Split(strings.TrimRight(string(l.files["vocab.txt"]), "\n"), "\n") {
		vocab[token] = id
	}
	var special []addedToken
	for name, token := range map[string]*addedToken{"[UNK]": &s.Unknown, "[CLS]": &s.Cls, "[SEP]": &s.Sep, "[PAD]": &s.Pad, "[MASK]": &s.Mask} {
		token.Content = cmp.Or(token.Content, name)
		special = append(special, *token)
	}
	for _, token := range []string{s.Unknown.Content, s.Cls.Content, s.Sep.Content} {
		if _, ok := vocab[token]; !ok {
			return fmt.Errorf("%s: a list of word pieces needs the token %s", path, token)
		}
	}
	encoded, _ := json.Marshal(vocab) // a map of strings cannot fail
	l.spec = spec{
		Normalizer: stageSpec{
			Type: "BertNormalizer", CleanText: true, HandleChinese: *cmp.Or(s.HandleChinese, new(true)),
			Lowercase: *cmp.Or(s.Lowercase, new(true)), StripAccents: s.StripAccents,
		},
		PreTokenizer:  stageSpec{Type: "BertPreTokenizer"},
		Model:         modelSpec{Type: "WordPiece", Vocab: encoded, Unknown: s.Unknown.Content, Prefix: "##"},
		PostProcessor: stageSpec{Type: "BertProcessing", Cls: namedID{int32(vocab[s.Cls.Content])}, Sep: namedID{int32(vocab[s.Sep.Content])}},
		Decoder:       stageSpec{Type: "WordPiece", Prefix: "##", Cleanup: true},
	}
	return l.readAddedTokens(vocab, special)
}

// isClass reports whether tokenizer_class is the first of the classes whose stages we know, and refuses any other.
func (l *loader) isClass(known ...string) (first bool, err error) {
	class := strings.TrimSuffix(strings.TrimSuffix(l.settings.Class, "Fast"), "Tokenizer")
	if !slices.Contains(known, class) {
		return false, fmt.Errorf("%s: %w; write one in Python with AutoTokenizer.from_pretrained(folder).save_pretrained(folder)",
			l.repo.Name, unsupported("class %s, without %s,", l.settings.Class, specFile))
	}
	return class == known[0], nil
}

// readAddedTokens adds the special tokens that the vocabulary has, and the tokens that other files list.
func (l *loader) readAddedTokens(vocab map[string]int, special []addedToken) error {
	var added map[string]int
	const file = "added_tokens.json"
	err := l.readOptional(file, &added)

	tokens := &l.spec.AddedTokens
	for _, token := range special {
		if id, ok := vocab[token.Content]; ok {
			token.ID, token.Special = id, true
			*tokens = append(*tokens, token)
		}
	}
	for content, id := range added {
		*tokens = append(*tokens, addedToken{ID: id, Content: content, Normalized: true})
	}
	for id, token := range l.settings.Added {
		var idErr error
		if token.ID, idErr = strconv.Atoi(id); idErr != nil {
			return fmt.Errorf("%s: added token %q has id %q", settingsFile, token.Content, id)
		}
		*tokens = append(*tokens, token)
	}
	slices.SortStableFunc(*tokens, func(a, b addedToken) int { return cmp.Compare(a.ID, b.ID) })
	return err
}
