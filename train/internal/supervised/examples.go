package supervised

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/internal/pretrained"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/internal/reading"
)

// Read makes an example of each row. It honours data.overlong.
func Read[T any](ctx context.Context, m *Model, files *data.Files, layouts [][]string, example func(data.Row) (Example[T], error)) ([]Example[T], error) {
	if m.Setup.Use != train.Training && m.Setup.Columns == nil {
		trained, err := reading.Load(ctx, m.Setup.From)
		if err != nil {
			return nil, err
		}
		files = trained.AsTrained(ctx, files, layouts)
	}
	if err := m.CheckFields(ctx, files, layouts, func(_ int, row data.Row) { _, _ = example(row) }); err != nil {
		return nil, err
	}
	var examples []Example[T]
	tally := make(reading.Tally)
	err := files.RowsOf(ctx, layouts, func(_ int, row data.Row) error {
		e, err := example(row)
		keep, longest := true, 0
		for _, text := range e.Texts {
			longest = max(longest, text.Length)
		}
		if err == nil && longest > m.Length {
			keep, err = m.TooLong(tally, longest, row.Place())
		}
		if keep {
			examples = append(examples, e)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	tally.Report(ctx)
	return examples, nil
}

// Text returns the tokens of one field, or of a pair. Only a prediction may be of an empty one.
func (m *Model) Text(row data.Row, fields ...string) (pretrained.Text, error) {
	texts := make([]string, len(fields))
	for i, field := range fields {
		var err error
		if texts[i], err = row.Text(field); err != nil {
			return pretrained.Text{}, err
		}
		if m.Setup.Use != train.Predicting && strings.TrimSpace(texts[i]) == "" {
			return pretrained.Text{}, fmt.Errorf("%s is empty", field)
		}
	}
	return m.Encode(m.Length, texts...)
}

// Collect describes some examples. If group is not nil, a split holds out a share of each of the groups that it numbers.
func Collect[T any](examples []Example[T], group func(i int) int) *train.Examples[Example[T]] {
	sum := crc32.NewIEEE()
	for _, e := range examples {
		for _, text := range e.Texts {
			_, _ = sum.Write(dtype.Bytes(text.IDs)) // a hash cannot fail
		}
		size := int64(len(e.Image.Bytes))
		if e.Image.Name != "" && e.Image.Bytes == nil {
			if info, err := os.Stat(e.Image.Name); err == nil {
				size = info.Size()
			}
		}
		_, _ = fmt.Fprint(sum, size, e.Target)
	}
	all := &train.Examples[Example[T]]{Dataset: data.Slice[Example[T]](examples), Source: fmt.Sprintf("%d rows with checksum %08x", len(examples), sum.Sum32())}
	if group != nil {
		all.Split = func(fraction float64) (_, _ data.Dataset[Example[T]], _ error) {
			return stratify(examples, group, fraction)
		}
	}
	return all
}

// stratify holds out evenly spaced members of each group: at least one, and never all. The groups
// take turns among those, so that their first batches are a fair sample too.
func stratify[E any](examples []E, group func(i int) int, fraction float64) (training, validation data.Slice[E], err error) {
	members := make(map[int][]int)
	for i := range examples {
		members[group(i)] = append(members[group(i)], i)
	}
	turns := make(map[int]float64) // of those that are held out
	for _, indices := range members {
		n := len(indices)
		count := min(max(int(math.Round(fraction*float64(n))), 1), n-1)
		for k := range count {
			turns[indices[(k+1)*n/count-1]] = float64(k) / float64(count)
		}
	}
	for i, e := range examples {
		if _, held := turns[i]; !held {
			training = append(training, e)
		}
	}
	for _, i := range slices.SortedFunc(maps.Keys(turns), func(a, b int) int { return cmp.Or(cmp.Compare(turns[a], turns[b]), a-b) }) {
		validation = append(validation, examples[i])
	}
	if len(validation) == 0 {
		err = fmt.Errorf("no label of the %d examples has one to spare", len(examples))
	}
	return training, validation, err
}
