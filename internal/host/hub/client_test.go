package hub

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/scree-ml/scree/internal/testing/testutil"
)

// gitHash is what git hash-object gives for content.
const gitHash = "3ab313fff6f41bb35969cd359e9ddfb8033b3ac2"

// answer serves a small file, as the hub does itself.
func answer(w http.ResponseWriter, r *http.Request, body string) {
	w.Header().Set("X-Repo-Commit", "c0ffee")
	w.Header().Set("Etag", `"`+gitHash+`"`)
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(body))
}

func mustFetch(t *testing.T, repo Repo) string {
	t.Helper()
	path, err := repo.Optional(t.Context(), "file")
	testutil.Must(t, err)
	if got, err := os.ReadFile(path); string(got) != content {
		t.Fatalf("got %q, %v", got, err)
	}
	return path
}

func TestOnlyEntryNotFoundMeansAbsent(t *testing.T) {
	for _, c := range []struct {
		status     int
		code, want string
	}{
		{429, "", "keeps answering"}, {500, "", "keeps answering"}, {404, "", "the file may exist"}, {404, "RevisionNotFound", "RevisionNotFound"}, {401, "GatedRepo", "HF_TOKEN"},
	} {
		repo, folder, _ := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Repo-Commit", "c0ffee")
			w.Header().Set("X-Error-Code", c.code)
			w.WriteHeader(c.status)
		})
		_, err := repo.Optional(t.Context(), "file")
		testutil.Fails(t, err, c.want)
		if _, err := repo.Extra(t.Context(), "file"); (err == nil) != (c.want == "the file may exist") || exists(filepath.Join(folder, ".no_exist")) {
			t.Errorf("%v gave %v for an extra, or was recorded", c, err)
		}
	}
}

func TestPassingFaultsAreRetried(t *testing.T) {
	var requests atomic.Int32
	var refused, repeated time.Time
	repo, _, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch requests.Add(1) {
		case 1:
			refused = time.Now()
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		case 2:
			repeated = time.Now()
			<-r.Context().Done() // until the client's timeout
		case 4:
			w.WriteHeader(http.StatusInternalServerError)
		default:
			answer(w, r, content)
		}
	})
	mustFetch(t, repo)
	if wait := repeated.Sub(refused); wait < time.Second {
		t.Errorf("it asked again after %v", wait)
	}
}

func TestADownloadGoesOnWhereItStopped(t *testing.T) {
	ranges := make(chan string, 10)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	repo, folder, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		asked := r.Header.Get("Range")
		if r.Method == http.MethodHead || asked == "bytes=4-" && ctx.Err() != nil {
			answer(w, r, content)
			return
		}
		ranges <- asked
		w.Header().Set("Content-Length", "5")
		switch asked {
		case "": // it is cut
			_, _ = w.Write([]byte(content[:2]))
		case "bytes=2-": // it stalls
			w.WriteHeader(http.StatusPartialContent)
			_, _ = w.Write([]byte(content[2:4]))
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		default:
			interrupt()
		}
	})
	_, err := repo.File(ctx, "file")
	testutil.Fails(t, err, "canceled")
	mustFetch(t, repo)
	if left, _ := filepath.Glob(filepath.Join(folder, "blobs", "*")); len(ranges) != 3 || len(left) != 1 {
		t.Errorf("%d requests failed, and the blobs are %v", len(ranges), left)
	}
}

func TestASmallFileIsCheckedAgainstItsETag(t *testing.T) {
	var whole atomic.Bool
	repo, folder, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if whole.Load() {
			answer(w, r, content)
		} else {
			answer(w, r, content[:3])
		}
	})
	_, err := repo.File(t.Context(), "file")
	testutil.Fails(t, err, "checksum")
	whole.Store(true)
	testutil.WriteFile(t, folder, "blobs/"+gitHash+".incomplete", "junk")
	testutil.Must(t, os.Truncate(mustFetch(t, repo), 3))
	mustFetch(t, repo)
}

func TestTheTokenStaysWithTheHub(t *testing.T) {
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet || r.Header.Get("Authorization") != "" {
			t.Errorf("storage got a %s with %q", r.Method, r.Header.Get("Authorization"))
		}
		_, _ = w.Write([]byte(content))
	}))
	defer storage.Close()
	for disabled, want := range map[string]string{"": "Bearer secret", "TRUE": ""} {
		repo, _, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if got := r.Header.Get("Authorization"); got != want {
				t.Errorf("the hub got %q, want %q", got, want)
			}
			if strings.HasPrefix(r.URL.Path, "/org/") {
				http.Redirect(w, r, "/renamed", http.StatusTemporaryRedirect)
				return
			}
			w.Header().Set("X-Repo-Commit", "c0ffee")
			w.Header().Set("Etag", gitHash)
			http.Redirect(w, r, storage.URL, http.StatusFound) // the same host but for its port, which net/http would trust
		})
		t.Setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", disabled)
		mustFetch(t, repo)
	}
}

func TestHomeIsExpanded(t *testing.T) {
	repo, _, _ := serve(t, func(w http.ResponseWriter, r *http.Request) { answer(w, r, content) })
	home := t.TempDir()
	for name, value := range map[string]string{"HOME": home, "USERPROFILE": home, "HF_HOME": "~/$PLACE", "PLACE": "hf"} {
		t.Setenv(name, value)
	}
	if path := mustFetch(t, repo); !strings.HasPrefix(path, filepath.Join(home, "hf", "hub")) {
		t.Errorf("it is at %s", path)
	}
}
