package classify

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/data/image"
	"github.com/scree-ml/scree/internal/pretrained"
	"github.com/scree-ml/scree/internal/userpath"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/internal/supervised"
)

func (t *task) layouts() [][]string {
	fields := []string{"text", "label"}
	if t.Images != nil {
		fields[0] = "image"
	}
	if t.Setup.Use == train.Predicting {
		fields = fields[:1]
	}
	return [][]string{fields}
}

func labelOf(row data.Row) (string, error) {
	if list, _ := row.JSON("label"); list != nil {
		return "", errors.New("the label is a list, and a row can have only one")
	}
	label, err := row.Text("label")
	if err != nil {
		return "", err
	}
	return supervised.CleanLabel(label)
}

func (t *task) target(label string) (float64, error) {
	if t.classes != nil {
		id, err := t.classes.ID(label)
		return float64(id), err
	}
	value, err := strconv.ParseFloat(label, 32)
	if err != nil || !supervised.IsNumber(label) || math.IsInf(value, 0) {
		return 0, fmt.Errorf("the label %.40q is not a number, which a regression needs", label)
	}
	return value, nil
}

func (t *task) fromRow(row data.Row) (e example, err error) {
	e.Texts = make([]pretrained.Text, 1)
	switch {
	case t.Images != nil:
		e.Texts = nil
		if e.Image, err = imageOf(row); err == nil {
			err = e.Image.Check()
		}
	case row.Has("text_pair"):
		e.Texts[0], err = t.Text(row, "text", "text_pair")
	default:
		e.Texts[0], err = t.Text(row, "text")
	}
	if err != nil || t.Setup.Use == train.Predicting {
		return e, err
	}
	label, err := labelOf(row)
	if err == nil {
		e.Target, err = t.target(label)
	}
	return e, err
}

// imageOf takes a path, from the table's folder or else the working one, or the struct that Hugging Face's datasets store.
func imageOf(row data.Row) (image.Source, error) {
	var stored struct {
		Bytes []byte
		Path  string
	}
	raw, err := row.JSON("image")
	switch {
	case raw != nil && json.Unmarshal(raw, &stored) != nil:
		err = errors.New("image is neither a path, nor an object with bytes or a path")
	case raw == nil && err == nil:
		stored.Path, err = row.Text("image")
	}
	if stored.Bytes != nil {
		return image.Source{Name: "the image at " + row.Place(), Bytes: stored.Bytes}, err
	}
	if stored.Path == "" {
		return image.Source{}, cmp.Or(err, errors.New("image is empty"))
	}
	path := userpath.Expand(strings.TrimSpace(stored.Path))
	if !filepath.IsAbs(path) {
		beside := filepath.Join(row.Folder(), path)
		if _, besideErr := os.Stat(beside); besideErr == nil {
			path = beside
		} else if _, err := os.Stat(path); err != nil {
			return image.Source{}, fmt.Errorf("the image %s is neither in %s nor in the working folder", path, row.Folder())
		}
	}
	return image.Source{Name: path}, err
}
