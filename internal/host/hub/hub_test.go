package hub

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/scree-ml/scree/internal/host/progress"
	"github.com/scree-ml/scree/internal/testing/testutil"
)

const content = "weights"

var etag = fmt.Sprintf("%x", sha256.Sum256([]byte(content)))

// fakeHub redirects to its storage, as the real one does for large files.
func fakeHub(t *testing.T) (repo Repo, folder string, requests *atomic.Int32, server *httptest.Server) {
	requests = new(atomic.Int32)
	mux := http.NewServeMux()
	mux.HandleFunc("/org/model/resolve/{revision}/{file}", func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		if r.Method == http.MethodHead { // as on some mirrors
			w.Header().Set("X-Repo-Commit", "c0ffee")
			w.Header().Set("X-Linked-Etag", `"`+etag+`"`)
		}
		if r.PathValue("file") == "absent" {
			w.Header().Set("X-Error-Code", "EntryNotFound")
		}
		if r.PathValue("file") == "absent" || r.Header.Get("Authorization") != "Bearer secret" {
			http.NotFound(w, r)
			return
		}
		http.Redirect(w, r, "/storage/"+r.PathValue("file"), http.StatusFound)
	})
	mux.HandleFunc("/storage/", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Etag", `"storage"`)
		w.Header().Set("Content-Length", fmt.Sprint(len(content)))
		_, _ = fmt.Fprint(w, map[string]string{"whole": content, "cut": content[:3], "wrong": "WEIGHTS"}[path.Base(r.URL.Path)])
	})
	repo, folder, server = serve(t, mux.ServeHTTP)
	return repo, folder, requests, server
}

func serve(t *testing.T, handler http.HandlerFunc) (repo Repo, folder string, server *httptest.Server) {
	firstWait = time.Millisecond
	server = httptest.NewServer(handler)
	t.Cleanup(server.Close)
	home := t.TempDir()
	for name, value := range map[string]string{
		"HF_ENDPOINT": server.URL, "HF_HOME": home, "HF_TOKEN": "secret", "HF_HUB_CACHE": "", "HUGGINGFACE_HUB_CACHE": "", "HF_HUB_OFFLINE": "",
		"HF_HUB_DISABLE_IMPLICIT_TOKEN": "", "HF_HUB_ETAG_TIMEOUT": "1", "HF_HUB_DOWNLOAD_TIMEOUT": "1",
	} {
		t.Setenv(name, value)
	}
	repo, err := Open("org/model")
	testutil.Must(t, err)
	return repo, filepath.Join(home, "hub", "models--org--model"), server
}

func TestDownloadsOnceIntoTheSharedLayout(t *testing.T) {
	repo, folder, requests, _ := fakeHub(t)
	var reported int64
	ctx := progress.With(t.Context(), func(_ string, done, _ int64) { reported = done })
	for range 2 {
		got, err := repo.File(ctx, "whole")
		if want := filepath.Join(folder, "snapshots", "c0ffee", "whole"); err != nil || got != want {
			t.Fatalf("got %s, %v; want %s", got, err, want)
		}
		if _, err := repo.File(ctx, "absent"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("an absent file gave %v", err)
		}
	}
	for name, want := range map[string]string{"refs/main": "c0ffee", "snapshots/c0ffee/whole": content, ".no_exist/c0ffee/absent": ""} {
		if got, err := os.ReadFile(filepath.Join(folder, name)); err != nil || string(got) != want {
			t.Errorf("%s holds %q, %v", name, got, err)
		}
	}
	if requests.Load() != 3 || reported != int64(len(content)) {
		t.Errorf("%d requests, and %d bytes reported", requests.Load(), reported)
	}
}

func TestABrokenDownloadIsNotUsed(t *testing.T) {
	repo, folder, _, _ := fakeHub(t)
	_, err := repo.File(t.Context(), "cut")
	testutil.Fails(t, err, "unexpected EOF")
	_, err = repo.File(t.Context(), "wrong")
	testutil.Fails(t, err, "checksum")
	if left, _ := filepath.Glob(filepath.Join(folder, "*", "*")); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestWithoutANetwork(t *testing.T) {
	repo, _, _, server := fakeHub(t)
	cached, err := repo.File(t.Context(), "whole")
	testutil.Must(t, err)
	server.Close()
	if got, err := repo.FirstOf(t.Context(), "other", "whole"); got != cached || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	if got, err := repo.Extra(t.Context(), "other"); got != "" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	_, err = repo.Optional(t.Context(), "other")
	testutil.Fails(t, err, "connect to the network")
}
