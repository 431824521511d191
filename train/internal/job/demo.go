package job

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/scree-ml/scree/data"
)

// goImports is a name for data that is made on the spot, which the bundled chat.yaml trains on.
const goImports = "example:go-imports"

// find returns the files of a data key, with their columns renamed.
func (j *Job) find(ctx context.Context, c data.FileConfig, patterns []string) (*data.Files, error) {
	patterns = slices.Clone(patterns)
	if i := slices.Index(patterns, goImports); i >= 0 {
		path, err := writeGoImports(ctx)
		if j.temporary, patterns[i] = append(j.temporary, path), path; err != nil {
			return nil, fmt.Errorf("%s needs the go command: %w", goImports, err)
		}
	}
	files, err := c.Find(ctx, patterns...)
	if err != nil {
		return nil, err
	}
	return files.Renamed(j.Data.Columns), nil
}

// writeGoImports writes chats that ask for the import line of each package of Go's standard library, to a temporary file.
func writeGoImports(ctx context.Context) (string, error) {
	list, err := exec.CommandContext(ctx, "go", "list", "std").Output()
	if err != nil {
		return "", err
	}
	packages := slices.DeleteFunc(strings.Fields(string(list)), regexp.MustCompile(`internal|vendor/|/v\d`).MatchString)
	var rows []byte
	for _, question := range []string{"How do I import the %s package in Go?", "Which import line gives a Go program %s?", "I need Go's %s package."} {
		for _, p := range packages {
			row, _ := json.Marshal(map[string]any{"messages": []map[string]string{ // strings cannot fail
				{"role": "user", "content": fmt.Sprintf(question, path.Base(p))}, {"role": "assistant", "content": fmt.Sprintf("import %q", p)},
			}})
			rows = append(append(rows, row...), '\n')
		}
	}
	file, err := os.CreateTemp("", "go-imports-*.jsonl")
	if err != nil {
		return "", err
	}
	_, err = file.Write(rows)
	return file.Name(), errors.Join(err, file.Close())
}
