package tests

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/scree-ml/scree/internal/testing/testutil"
)

func TestTheTutorialRuns(t *testing.T) {
	page := string(readFile(t, "../docs/tutorial.md"))
	blocks := func(language string) (text string) {
		for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(page, -1) {
			text += match[1]
		}
		return text
	}
	goTool := func(folder string, env []string, args ...string) string {
		var problems strings.Builder
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir, cmd.Env, cmd.Stderr = folder, append(os.Environ(), env...), &problems
		output, err := cmd.Output()
		if err != nil {
			t.Fatalf("go %v: %v\n%s", args, err, &problems)
		}
		return string(output)
	}
	folder, output := t.TempDir(), ""
	testutil.WriteFile(t, folder, "main.go", blocks("go"))
	// The new module gets scree from this checkout, and the rest from the module cache.
	places := strings.Split(goTool(".", nil, "env", "GOMOD", "GOMODCACHE"), "\n")
	offline := []string{"GOPROXY=file://" + filepath.ToSlash(places[1]) + "/cache/download", "GOSUMDB=off"}
	for line := range strings.Lines(blocks("sh")) {
		output = goTool(folder, offline, strings.Fields(line)[1:]...)
		if strings.HasPrefix(line, "go mod init") {
			goTool(folder, nil, "mod", "edit", "-replace", "github.com/scree-ml/scree="+filepath.Dir(places[0]))
		}
	}
	if output != blocks("text") {
		t.Errorf("it printed\n%s", output)
	}
}
