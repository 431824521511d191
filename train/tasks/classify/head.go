package classify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/internal/pretrained"
	"github.com/scree-ml/scree/internal/progress"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/internal/supervised"
)

var errMultiLabel = errors.New("problem_type: " + pretrained.MultiLabel + " is supported only by predict")

// A headChoice is what the labels of the data ask of the model.
type headChoice struct {
	census  supervised.Census
	labels  []string // of a new last layer, or nil
	problem string   // its problem_type
}

func (h *headChoice) choose(ctx context.Context, setup train.Setup) (err error) {
	h.census, err = supervised.TakeCensus(setup, func(files *data.Files, see func(string)) error { return eachLabel(ctx, files, see) })
	if err != nil {
		return err
	}
	own, err := supervised.OwnLabels(ctx, setup, models.SequenceHead)
	if err != nil {
		return err
	}
	all, asked := h.census.All(), setup.Config["problem_type"]
	numbers := len(all) > 0 && !slices.ContainsFunc(all, func(label string) bool { return !supervised.IsNumber(label) })
	fractions := numbers && slices.ContainsFunc(all, func(label string) bool {
		_, err := strconv.Atoi(label)
		return err != nil
	})
	switch {
	case asked == pretrained.MultiLabel:
		return &train.KeyError{Key: "model.config.problem_type", Err: errMultiLabel}
	case asked != nil && asked != pretrained.Regression && asked != pretrained.SingleLabel:
		return &train.KeyError{Key: "model.config.problem_type", Err: fmt.Errorf("%v is not %s or %s", asked, pretrained.Regression, pretrained.SingleLabel)}
	case asked == pretrained.Regression, asked == nil && (fmt.Sprint(setup.Config["num_labels"]) == "1" || fractions || numbers && len(own) == 1):
		if h.problem = pretrained.Regression; len(own) != 1 || setup.Config["num_labels"] != nil {
			h.labels = []string{"LABEL_0"}
		}
		progress.Notef(ctx, "the labels are taken as amounts, so this is a regression")
		return nil
	}
	if h.labels, err = h.census.Choose(ctx, setup, own); h.labels == nil || err != nil {
		return err
	}
	h.problem = pretrained.SingleLabel
	if rows := total(h.census[0]); asked == nil && rows >= 50 && 10*len(h.census[0]) > 9*rows {
		return &train.KeyError{Key: "data.train", Err: fmt.Errorf("its %d rows have %d different labels; check the column, or set model.config.problem_type to %s or %s",
			rows, len(h.census[0]), pretrained.Regression, pretrained.SingleLabel)}
	}
	return nil
}

func total(counts map[string]int) (sum int) {
	for _, count := range counts {
		sum += count
	}
	return sum
}

func eachLabel(ctx context.Context, files *data.Files, see func(label string)) error {
	images, err := listImages(files, true)
	for _, found := range images.found {
		see(found.label)
	}
	if images.found != nil || err != nil {
		return err
	}
	return files.Rows(ctx, []string{"label"}, func(row data.Row) error {
		label, err := labelOf(row)
		see(label)
		return err
	})
}
