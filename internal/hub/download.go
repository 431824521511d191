package hub

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/scree-ml/scree/internal/atomicfile"
	"github.com/scree-ml/scree/internal/progress"
)

var errUnreachable = errors.New("the hub cannot be reached")

func token() string {
	saved, _ := os.ReadFile(cmp.Or(os.Getenv("HF_TOKEN_PATH"), filepath.Join(home(), "token"))) // most users have none
	return strings.TrimSpace(cmp.Or(os.Getenv("HF_TOKEN"), string(saved)))
}

func (c cache) unreachable(name string, cause error) error {
	return fmt.Errorf("%s of %s is not in the cache and %w (%v); connect to the network and run this again, "+
		"or give a folder that holds the model", name, c.repo, errUnreachable, cause)
}

// ask requests a file at the cached commit, so that all of a model's files match.
func (c cache) ask(ctx context.Context, method, name string) (*http.Response, error) {
	if slices.Contains([]string{"1", "on", "yes", "true"}, strings.ToLower(os.Getenv("HF_HUB_OFFLINE"))) {
		return nil, c.unreachable(name, errors.New("HF_HUB_OFFLINE is set"))
	}
	endpoint := cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co")
	address, err := url.JoinPath(endpoint, c.repo, "resolve", cmp.Or(c.commit(), "main"), name)
	if err != nil {
		return nil, fmt.Errorf("HF_ENDPOINT: %w", err)
	}
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept-Encoding", "identity") // so that the size is known
	if token := token(); token != "" {
		request.Header.Set("Authorization", "Bearer "+token) // net/http drops it on a redirect to another host
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), c.unreachable(name, err))
	}
	return response, nil
}

// header searches back through the redirects: it is the hub, not the storage
// that it sends us to, that names the commit and the blob.
func header(response *http.Response, name string) string {
	for ; response != nil; response = response.Request.Response {
		if value := response.Header.Get(name); value != "" {
			return hash.FindString(strings.Trim(strings.TrimPrefix(value, "W/"), `"`))
		}
	}
	return ""
}

// download learns the commit and the blob from a HEAD request, as Python's client
// does: mirrors need not name them in answer to a GET.
func (c cache) download(ctx context.Context, name string) (string, error) {
	response, err := c.ask(ctx, http.MethodHead, name)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	commit := cmp.Or(c.commit(), header(response, "X-Repo-Commit"))
	switch status := response.StatusCode; {
	case status == http.StatusNotFound && commit != "":
		_ = c.write("", ".no_exist", commit, name) // it only saves asking again
		return "", missingError{c.repo, name}
	case status == http.StatusNotFound || status == http.StatusUnauthorized || status == http.StatusForbidden:
		return "", fmt.Errorf("%s is not a folder, and the hub answers %q for its %s; check the name, "+
			"and set HF_TOKEN if the model is private or gated", c.repo, response.Status, name)
	case status != http.StatusOK:
		return "", c.unreachable(name, errors.New(response.Status))
	}
	etag := cmp.Or(header(response, "X-Linked-Etag"), header(response, "Etag"))
	if commit == "" || etag == "" {
		return "", c.unreachable(name, errors.New("the answer names no commit or ETag"))
	}
	blob := c.path("blobs", etag)
	if !exists(blob) {
		if err := c.save(ctx, blob, name); err != nil {
			return "", fmt.Errorf("downloading %s of %s: %w", name, c.repo, err)
		}
	}
	return c.link(commit, name, blob)
}

// save writes a blob. A large file's ETag is its SHA-256.
func (c cache) save(ctx context.Context, blob, name string) error {
	response, err := c.ask(ctx, http.MethodGet, name)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return c.unreachable(name, errors.New(response.Status))
	}
	if err := os.MkdirAll(filepath.Dir(blob), 0o777); err != nil {
		return err
	}
	return atomicfile.Write(blob, func(w io.Writer) error {
		sum, counter := sha256.New(), &counter{ctx: ctx, label: "downloading " + name, total: response.ContentLength}
		if _, err := io.Copy(io.MultiWriter(w, sum, counter), response.Body); err != nil {
			return err
		}
		if counter.total < 0 {
			progress.Report(ctx, counter.label, counter.done, counter.done)
		}
		if want := filepath.Base(blob); len(want) == 2*sha256.Size && want != hex.EncodeToString(sum.Sum(nil)) {
			return errors.New("the content does not match its checksum; run this again")
		}
		return nil
	})
}

type counter struct {
	ctx         context.Context
	label       string
	done, total int64
}

func (c *counter) Write(p []byte) (int, error) {
	c.done += int64(len(p))
	progress.Report(c.ctx, c.label, c.done, c.total)
	return len(p), nil
}
