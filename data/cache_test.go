package data

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/scree-ml/scree/internal/testutil"
	"github.com/scree-ml/scree/nn"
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

func checkPaddedPairs(t *testing.T, files *Files) *Corpus {
	t.Helper()
	corpus, err := files.Tokenize(t.Context(), ByteTokenizer(), PairConfig{End: new(int32(258)), MaxLength: 8})
	testutil.Must(t, err)
	t.Cleanup(func() { testutil.Must(t, corpus.Close()) })
	first, err := corpus.Sequences(8).At(0)
	if got, want := fmt.Sprint(corpus.Tokens, corpus.MaxID, first.Targets), fmt.Sprint([]int32{'a', 'b', 'c', 258, 'd', 'e', 'f', 'g', 258}, 258, []int32{nn.Ignore, 'c', 258}); got != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
	return corpus
}

// The fixture is what the first release cached for paddedPairs. It must never be made again.
func TestCacheFormatVersion1IsUsed(t *testing.T) {
	folder := useCache(t)
	testutil.Must(t, os.CopyFS(folder, os.DirFS("testdata/cache-v1")))
	paths, _ := filepath.Glob(filepath.Join(folder, "*"))
	before, err := os.Stat(paths[0])
	testutil.Must(t, err)
	if used := checkPaddedPairs(t, filesOf(t, "", "a.jsonl", paddedPairs)).mapping.checked; !os.SameFile(before, used) {
		t.Errorf("it used %s, not %s", used.Name(), before.Name())
	}
}

func TestADamagedCacheIsMadeAgain(t *testing.T) {
	folder, files := useCache(t), filesOf(t, "", "a.jsonl", paddedPairs)
	corpus := checkPaddedPairs(t, files)
	path, whole := corpus.mapping.file.Name(), slices.Clone([]byte(corpus.mapping.MMap))
	testutil.Must(t, corpus.Close())
	leftover := testutil.WriteFile(t, folder, ".partial-12345678-a.tokens", "")
	for _, at := range []int{0, 48, len(whole) - 8, len(whole) - 16, -1} { // a token, a pair, the greatest id, the count of pairs, and the length
		damaged := slices.Clone(whole[:len(whole)+min(at, 0)])
		damaged[max(at, 0)] = 0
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
	corpus := checkPaddedPairs(t, filesOf(t, "", "a.jsonl", paddedPairs))
	testutil.Must(t, os.Truncate(corpus.mapping.file.Name(), 0))
	head, _ := corpus.Split(0.1, 8)
	_, err := head.Sequences(8).At(0)
	testutil.Fails(t, err, "changed while it was in use")
}

func TestACacheThatCannotBeWrittenIsDoneWithout(t *testing.T) {
	folder := useCache(t)
	testutil.WriteFile(t, filepath.Dir(folder), "tokens", "a file is in the way")
	checkPaddedPairs(t, filesOf(t, "", "a.jsonl", paddedPairs))
	_, err := filesOf(t, "", "a.jsonl", paddedPairs+"x").Tokenize(t.Context(), ByteTokenizer(), PairConfig{})
	testutil.Fails(t, err, "not one JSON object")
}

// Whatever a cache file holds, it is refused or its examples can be read.
func FuzzCache(f *testing.F) {
	paths, _ := filepath.Glob("testdata/cache-v1/*")
	fixture, err := os.ReadFile(paths[0])
	testutil.Must(f, err)
	for _, content := range testutil.Mutants(string(fixture)) {
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content string) {
		corpus, err := openCorpus(testutil.WriteFile(t, t.TempDir(), "a.tokens", content))
		if err != nil {
			testutil.Fails(t, err, "a.tokens")
			return
		}
		for i := range corpus.Sequences(8).Len() {
			_, err := corpus.Sequences(8).At(i)
			testutil.Must(t, err)
		}
		testutil.Must(t, corpus.Close())
	})
}
