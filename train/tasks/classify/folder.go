package classify

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/dustin/go-humanize/english"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/internal/parallel"
	"github.com/scree-ml/scree/internal/progress"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/internal/supervised"
)

// isImage also matches formats that cannot be decoded, so that such a file is named and not left out.
var isImage = regexp.MustCompile(`(?i)\.(jpe?g|jpe|jfif|png|webp|gif|bmp|tiff?|p[bgp]m|heic|heif|avif|jxl|jp2)$`).MatchString

// An imageList is files that are labelled by their folders.
type imageList struct {
	found  []labelledPath // nil if there are no images
	others []string
}

type labelledPath struct{ path, label string }

// listImages refuses, if the labels matter, a folder whose images lie at different depths or below different splits.
func listImages(files *data.Files, labelled bool) (list imageList, err error) {
	firsts := make(map[string]string) // the first image of each pattern
	for pattern, path := range files.Paths() {
		if !isImage(path) {
			list.others = append(list.others, path)
			continue
		}
		whole, err := filepath.Abs(path)
		if err != nil {
			return list, err
		}
		folder := filepath.Dir(whole)
		if firsts[pattern] == "" {
			firsts[pattern] = whole
		}
		if first := firsts[pattern]; labelled && filepath.Dir(folder) != filepath.Dir(filepath.Dir(first)) {
			if info, err := os.Stat(pattern); err == nil && info.IsDir() {
				return list, fmt.Errorf("%s and %s are not in folders side by side; give the folder that holds a folder for each label", first, whole)
			}
		}
		label, err := supervised.CleanLabel(filepath.Base(folder))
		if err != nil {
			return list, fmt.Errorf("%s: %w", path, err)
		}
		list.found = append(list.found, labelledPath{path, label})
	}
	return list, nil
}

// readFolder returns nil if the files are no images.
func (t *task) readFolder(ctx context.Context, files *data.Files) ([]example, error) {
	list, err := listImages(files, t.Setup.Use != train.Predicting)
	switch {
	case list.found == nil || err != nil:
		return nil, err
	case t.Images == nil:
		return nil, fmt.Errorf("%s is an image, and the model takes text", list.found[0].path)
	case len(list.others) > 0:
		progress.Notef(ctx, "leaving %s with no image's ending; the first is %s", english.Plural(len(list.others), "file", ""), list.others[0])
	}
	examples := make([]example, len(list.found))
	return examples, parallel.Each(len(examples), func(i int) (err error) {
		e, file := &examples[i], list.found[i]
		if e.Image.Name = file.path; t.Setup.Use != train.Predicting {
			if e.Target, err = t.target(file.label); err != nil {
				return fmt.Errorf("%s: %w", file.path, err)
			}
		}
		return cmp.Or(ctx.Err(), e.Image.Check())
	})
}
