// Package reading holds how rows become examples, whatever the task.
package reading

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/internal/atomicfile"
	"github.com/scree-ml/scree/internal/hub"
	"github.com/scree-ml/scree/internal/progress"
	"github.com/scree-ml/scree/internal/textfile"
)

// Settings are saved with a model, whose commands then read rows as its training did.
type Settings struct {
	Task     string            `json:"task"`
	AsChat   bool              `json:"as_chat,omitempty"`
	Columns  map[string]string `json:"columns,omitempty"`
	Length   int               `json:"-"`
	Overlong string            `json:"-"`
	Training bool              `json:"-"`
	// EmptyColumns lets a renamed column be empty in every row, as Alpaca's input can be in a small file.
	EmptyColumns bool `json:"-"`
}

const file = "task.json"

// Load returns those that a model's folder has, or the zero ones.
func Load(ctx context.Context, name string) (s Settings, err error) {
	repo, err := hub.Open(name)
	if err != nil || !repo.IsFolder() { // a model on the hub was not saved by a run
		return s, err
	}
	path, err := repo.Extra(ctx, file)
	if path == "" || err != nil {
		return s, err
	}
	err = textfile.ReadJSON(path, &s)
	return s, err
}

// Save writes them into a model's folder, unless they are the defaults.
func (s Settings) Save(folder string) error {
	if s.Task == "causal-lm" && !s.AsChat && len(s.Columns) == 0 {
		return nil
	}
	return atomicfile.WriteJSON(filepath.Join(folder, file), s)
}

// AsTrained renames the columns as training did, if the files then fit the layouts.
func (s Settings) AsTrained(ctx context.Context, files *data.Files, layouts [][]string) *data.Files {
	trained := files.Renamed(s.Columns)
	if len(s.Columns) > 0 && trained.FirstRows(ctx, layouts, func(int, data.Row) error { return nil }) == nil {
		return trained
	}
	return files
}

// A Tally counts the rows that could not be used whole, by what befell them.
type Tally map[string]*rowCount

type rowCount struct {
	count int
	first string
}

// Count adds the row at a place.
func (t Tally) Count(what, place string) {
	t[what] = cmp.Or(t[what], &rowCount{first: place})
	t[what].count++
}

// Report tells the user.
func (t Tally) Report(ctx context.Context) {
	for _, what := range slices.Sorted(maps.Keys(t)) {
		progress.Notef(ctx, "%s %s; the first is at %s", english.Plural(t[what].count, "row", ""), what, t[what].first)
	}
}

// TooLong counts a row that has more tokens than the limit, and reports whether it is kept. The error is that of data.overlong's default.
func (s Settings) TooLong(t Tally, tokens int, place string) (keep bool, err error) {
	if s.Overlong != "truncate" && s.Overlong != "drop" {
		return false, fmt.Errorf("the row needs a sequence length of %d, not %d; raise that, or set data.overlong to truncate or drop", tokens, s.Length)
	}
	fate := "dropped"
	if keep = s.Overlong == "truncate"; keep {
		fate = "truncated"
	}
	t.Count(fmt.Sprintf("longer than %d tokens, %s", s.Length, fate), place)
	return keep, nil
}
