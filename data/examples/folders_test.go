//go:build unix

package examples

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/scree-ml/scree/data/table"
	"github.com/scree-ml/scree/internal/host/progress"
	"github.com/scree-ml/scree/internal/testing/testutil"
)

func TestAFolderGivesItsData(t *testing.T) {
	for names, want := range map[string]string{
		"a.jsonl README.md README.txt LICENSE dataset_info.json make.py b.txt": "taking a.jsonl, b.txt; leaving LICENSE, README.md, README.txt, dataset_info.json, make.py; ",
		"a.txt README.md .DS_Store Thumbs.db ~$a.xlsx .git/config":             "taking a.txt; leaving .DS_Store, .git, Thumbs.db, ~$a.xlsx, README.md; ",
		"README.md guide.md deep/more.md":                                      "taking README.md, more.md, guide.md; ",
		"README.md":                                                            "taking README.md; ",
	} {
		folder := t.TempDir()
		for name := range strings.FieldsSeq(names) {
			testutil.WriteFile(t, folder, name, "")
		}
		for _, pattern := range []string{folder, filepath.Join(folder, "*")} {
			notes := ""
			ctx := progress.WithNotes(t.Context(), func(format string, args ...any) {
				notes += strings.TrimPrefix(fmt.Sprintf(format, args...), pattern+": ") + "; "
			})
			if _, err := table.Find(ctx, "", pattern); err != nil || notes != want {
				t.Errorf("%s of %s gave %q, %v", pattern, names, notes, err)
			}
		}
	}
}

func TestAFolderOfCodeWithATableIsAmbiguous(t *testing.T) {
	folder := t.TempDir()
	testutil.WriteFile(t, folder, "package.json", "{}")
	testutil.WriteFile(t, folder, "main.js", strings.Repeat("x", 1<<17))
	_, err := table.Find(t.Context(), "", folder)
	testutil.Fails(t, err, "it holds tables (package.json), and more that is not (main.js)")
}

func TestLinkedFoldersAreFollowedOnce(t *testing.T) {
	folder, elsewhere := t.TempDir(), t.TempDir()
	testutil.WriteFile(t, elsewhere, "a.txt", "a")
	testutil.Must(t, os.Symlink(elsewhere, filepath.Join(folder, "link")))
	testutil.Must(t, os.Symlink(folder, filepath.Join(elsewhere, "back")))
	if files, err := table.Find(t.Context(), "", folder); err != nil || files.String() != filepath.Join(folder, "link", "a.txt") {
		t.Errorf("got %v, %v", files, err)
	}
}

func TestAPipeIsReadWholeAsOftenAsNeeded(t *testing.T) {
	useCache(t)
	pipe := filepath.Join(t.TempDir(), "pipe")
	testutil.Must(t, syscall.Mkfifo(pipe, 0o600))
	go func() { _ = os.WriteFile(pipe, []byte("z"), 0) }()
	files, err := table.Find(t.Context(), "", testutil.WriteFile(t, t.TempDir(), "a.txt", strings.Repeat("a", cacheFrom)), pipe)
	testutil.Must(t, err)
	small, err := Alphabet(t.Context(), files)
	testutil.Must(t, err)
	tokens, err := tokensOf(t, small, files)
	testutil.Must(t, err)
	if got := small.Decode(tokens[cacheFrom-1:]); got != "az" {
		t.Errorf("the text ends in %q", got)
	}
}
