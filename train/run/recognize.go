package run

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/scree-ml/scree/data/table"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/train"
)

// aliases are the other names that data sets have for a field, in any task or in the one that is named.
var aliases = map[string]string{
	"prompt":      "question query input instruction problem user text",
	"completion":  "answer response output reply solution assistant target summary",
	"instruction": "question",
	"input":       "context",
	"output":      "response answer",
	"messages":    "conversation chat",
	"source":      "input text document article dialogue question prompt src",
	"target":      "output summary highlights translation answer response completion tgt",
	"audio":       "path file filename",
	"image":       "img file_name filename path file",
	"tokens":      "words",
	"tags":        "ner_tags ner labels",
	"anchor":      "query question",
	"positive":    "pos document passage answer context",
	"negative":    "neg negatives hard_negatives",
	"query":       "question",
	"document":    "passage answer doc",
	"text_pair":   "sentence2 text2 hypothesis question2",
	"score":       "similarity",

	"causal-lm text":  "content body document",
	"transcribe text": "sentence transcription transcript",
	"embed text":      "sentence1 text1",
	"classify text":   "sentence review content body message comment utterance tweet question query sms sentence1 text1 premise question1",
	"classify label":  "category class intent sentiment topic target score rating",
	"classify labels": "categories classes intents topics tags",
	"rerank label":    "score relevance relevant",
}

// likelyFields are all the names by which a table's header can be found.
func likelyFields() (names []string) {
	for _, task := range train.Definitions() {
		names = append(names, strings.Fields(strings.Join(task.Signatures, " "))...)
	}
	for _, others := range aliases {
		names = append(names, strings.Fields(others)...)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// A match is one way to read a row.
type match struct {
	task    train.Definition[any]
	fields  []string
	used    []string          // the columns, in lower case
	renamed map[string]string // as data.columns
	unsure  error             // if several columns could be one field
}

func matchOf(task train.Definition[any], fields []string, row table.Row) (m match, ok bool) {
	m = match{task: task, fields: fields, renamed: make(map[string]string)}
	for _, field := range fields {
		found := []string{field}
		if !row.HasColumn(field) {
			found = slices.DeleteFunc(strings.Fields(cmp.Or(aliases[task.Name+" "+field], aliases[field])), func(alias string) bool {
				return !row.HasColumn(alias) || row.Column(alias) != alias || slices.Contains(fields, alias) || slices.Contains(m.used, alias)
			})
			if len(found) == 0 || row.Column(field) != field { // the user has named its column, or has left it out
				return m, false
			}
			m.renamed[field] = found[0]
		}
		if len(found) > 1 {
			m.unsure = train.KeyErrorf("data.columns", "the %s could be in %s; name one, as in -set 'data.columns={%[1]s: %[3]s}'", field, english.WordSeries(found, "or"), found[0])
		}
		m.used = append(m.used, strings.ToLower(row.Column(found[0])))
	}
	return m, true
}

// kind returns the kind of model that its task trains. A task that names none trains a language model.
func (m match) kind() models.Kind { return cmp.Or(models.Kind(m.task.Kind), models.LanguageModel) }

// matchesOf returns the ways in which some tasks can read a row, the likeliest first: that
// which uses the most columns, then one for the model's own head, and then the one with the fewest aliases.
func matchesOf(tasks []train.Definition[any], saved models.Kind, row table.Row, trim func(fields []string) []string) (all []match) {
	for _, task := range tasks {
		for _, signature := range task.Signatures {
			if m, ok := matchOf(task, trim(strings.Fields(signature)), row); ok {
				all = append(all, m)
			}
		}
	}
	isOther := func(m match) int { return map[bool]int{true: 1}[m.kind() != saved] }
	slices.SortStableFunc(all, func(a, b match) int {
		return cmp.Or(len(b.used)-len(a.used), isOther(a)-isOther(b), len(a.renamed)-len(b.renamed))
	})
	return all
}

// likeliest returns the first of some matches, or asks which task is meant if the rows could mean two things.
func likeliest(all []match, saved models.Kind) (match, error) {
	best := all[0]
	for _, other := range all[1:] {
		usesMore := slices.ContainsFunc(other.used, func(column string) bool { return !slices.Contains(best.used, column) })
		switch {
		case other.task.Name == best.task.Name:
		case saved.Writes() && best.kind() == saved && other.kind() != saved: // it would take the model's head off for no more columns
		case saved.Writes() && best.kind() != saved && other.kind() == saved,
			usesMore && (len(other.renamed) == 0 || len(other.used) == len(best.used)):
			return best, train.KeyErrorf("task", "the rows could be for %s, which reads %s, or for %s, which reads %s; choose with -set task=%[1]s or -set task=%[3]s",
				best.task.Name, english.WordSeries(best.used, "and"), other.task.Name, english.WordSeries(other.used, "and"))
		}
	}
	return best, best.unsure
}

// tasksFor returns, in order of name, the tasks that a model can be given.
func tasksFor(config models.Config, saved models.Kind) (tasks []train.Definition[any]) {
	all := train.Definitions()
	switch usual := all[usualTask(config, saved)]; {
	case saved == models.Seq2Seq:
		return append(tasks, usual)
	case takesImages(config, saved):
		usual.Signatures = slices.DeleteFunc(slices.Clone(usual.Signatures), func(fields string) bool { return !strings.HasPrefix(fields, "image ") })
		return append(tasks, usual)
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if kind := (match{task: all[name]}).kind(); !kind.Writes() || kind == saved {
			tasks = append(tasks, all[name])
		}
	}
	return tasks
}

func takesImages(config models.Config, saved models.Kind) bool {
	return !saved.Writes() && slices.ContainsFunc([]string{"image_size", "num_channels", "pretrained_cfg", "vision_config"}, func(field string) bool { return config[field] != nil })
}

// usualTask returns the one for the head that a model was saved with.
func usualTask(config models.Config, saved models.Kind) string {
	switch {
	case config["model_type"] == "whisper":
		return "transcribe"
	case takesImages(config, saved):
		return "classify"
	}
	return map[models.Kind]string{
		models.LanguageModel: "causal-lm", models.SequenceClassifier: "classify", models.TokenClassifier: "tag", models.Embedder: "embed", models.Seq2Seq: "seq2seq",
	}[saved]
}

// noMatch says what some tasks would take, in place of a row's columns.
func noMatch(tasks []train.Definition[any], saved models.Kind, row table.Row) error {
	var wanted []string
	example := "text"
	for _, task := range tasks {
		if kind := (match{task: task}).kind(); len(task.Signatures) > 0 && (kind == saved || !saved.Writes() || len(tasks) == 1) {
			if wanted = append(wanted, fmt.Sprintf("%s for %s", strings.ReplaceAll(task.Signatures[0], " ", " + "), task.Name)); len(wanted) == 1 {
				example = task.Signatures[0]
			}
		}
	}
	var pairs []string
	for i, field := range strings.Fields(example) {
		pairs = append(pairs, fmt.Sprintf("%s: %.40s", field, append(slices.Clip(row.Columns()), "COLUMN")[min(i, len(row.Columns()))]))
	}
	return train.KeyErrorf("data.columns", "%s has the columns %.40q, and this model takes %s; say which is which, as in -set 'data.columns={%s}'",
		row.Place(), row.Columns()[:min(len(row.Columns()), 20)], strings.Join(wanted, "; "), strings.Join(pairs, ", "))
}
