package examples

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/scree-ml/scree/data/table"
	"github.com/scree-ml/scree/internal/testing/testutil"
)

// useCache returns the folder of a new, empty token cache.
func useCache(t *testing.T) string {
	root := t.TempDir()
	for _, name := range []string{"XDG_CACHE_HOME", "HOME", "LocalAppData"} {
		t.Setenv(name, root)
	}
	root, err := os.UserCacheDir()
	testutil.Must(t, err)
	return filepath.Join(root, "scree", "tokens")
}

// paddedPairs is large enough to be cached, and has few tokens.
var paddedPairs = `{"prompt": "ab", "completion": "c"}` + strings.Repeat("\n", cacheFrom) + `{"prompt": "d", "completion": "efg"}`

func checkPaddedPairs(t *testing.T, files *table.Files) *Set {
	t.Helper()
	set, err := readBytes(t, files, 8)
	testutil.Must(t, err)
	t.Cleanup(func() { testutil.Must(t, set.Close()) })
	if got := shown(t, set); got != "ab⟦c\t⟧|d⟦efg\t⟧" {
		t.Errorf("got %q", got)
	}
	return set
}

// The fixture is what the first release stored for paddedPairs. It must never be made again.
func TestTokenFileFormat1Opens(t *testing.T) {
	paths, _ := filepath.Glob("testdata/cache-v1/*")
	s, err := openStore(paths[0])
	testutil.Must(t, err)
	if got := fmt.Sprint(s.words, s.Largest, len(s.spans)); got != fmt.Sprint([]int32{'a', 'b', 'c', 258, 'd', 'e', 'f', 'g', 258}, 258, 2) {
		t.Errorf("got %s", got)
	}
	testutil.Must(t, s.close())
}

func TestADamagedCacheIsMadeAgain(t *testing.T) {
	folder, files := useCache(t), filesOf(t, "", "a.jsonl", paddedPairs)
	set := checkPaddedPairs(t, files)
	path := set.store.file.Name()
	whole, err := os.ReadFile(path)
	testutil.Must(t, errors.Join(err, set.Close()))
	leftover := testutil.WriteFile(t, folder, ".partial-12345678-a.tokens", "")
	for _, at := range []int{0, 48, len(whole) - 8, len(whole) - 16, -1} { // a token, a pair, the greatest id, the count of pairs, and the length
		damaged := slices.Clone(whole[:len(whole)+min(at, 0)])
		damaged[max(at, 0)] ^= 1
		testutil.Must(t, os.WriteFile(path, damaged, 0o666))
		testutil.Must(t, checkPaddedPairs(t, files).Close())
		if now, _ := os.ReadFile(path); !bytes.Equal(now, whole) {
			t.Errorf("damage at %d stayed", at)
		}
	}
	if _, err := os.Stat(leftover); err == nil {
		t.Error("a killed writer's file stayed")
	}
}

func TestACacheThatIsCutInUseIsAnError(t *testing.T) {
	useCache(t)
	set := checkPaddedPairs(t, filesOf(t, "", "a.jsonl", paddedPairs))
	testutil.Must(t, os.Truncate(set.store.file.Name(), 0))
	_, err := set.At(0)
	testutil.Fails(t, err, "changed while it was in use")
}

func TestACacheThatCannotBeWrittenIsDoneWithout(t *testing.T) {
	folder := useCache(t)
	testutil.WriteFile(t, filepath.Dir(folder), "tokens", "a file is in the way")
	checkPaddedPairs(t, filesOf(t, "", "a.jsonl", paddedPairs))
	_, err := readBytes(t, filesOf(t, "", "a.jsonl", paddedPairs+"x"), 8)
	testutil.Fails(t, err, "not one JSON object")
}

// Whatever a cache file holds, it is refused or holds the tokens that were stored.
func FuzzCache(f *testing.F) {
	paths, _ := filepath.Glob("testdata/cache-v1/*")
	fixture, err := os.ReadFile(paths[0])
	testutil.Must(f, err)
	for _, content := range testutil.Mutants(string(fixture)) {
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content string) {
		s, err := openStore(testutil.WriteFile(t, t.TempDir(), "a.tokens", content))
		if err != nil {
			testutil.Fails(t, err, "a.tokens")
			return
		}
		if len(s.words) != 9 || s.words[0] != 'a' {
			t.Errorf("it holds %v", s.words)
		}
		testutil.Must(t, s.close())
	})
}
