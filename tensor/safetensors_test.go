package tensor_test

import (
	"encoding/binary"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/tensor"
)

func TestSafetensorsRoundTrip(t *testing.T) {
	want := map[string]T{"scalar": tensor.Scalar(2.5), "empty": tensor.Zeros(0, 3), "also empty": tensor.Arange(0)}
	for d := tensor.Bool; d <= tensor.Float64; d++ {
		want[d.String()] = tensor.Arange(6).Reshape(2, 3).Cast(d).T()
	}
	path, metadata := filepath.Join(t.TempDir(), "a.safetensors"), map[string]string{"note": "é\n"}
	testutil.Must(t, tensor.Save(want, path, metadata))
	testutil.Fails(t, tensor.Save(map[string]T{"bad": tensor.Arange(2).OneHot(1)}, path, nil), `tensor "bad"`, "out of range")

	got, gotMetadata, err := tensor.Load(path) // the failure above left it whole
	testutil.Must(t, err)
	if len(got) != len(want) || !maps.Equal(gotMetadata, metadata) {
		t.Fatalf("got %d tensors and metadata %v", len(got), gotMetadata)
	}
	for name, x := range want {
		if testutil.Close(t, name, got[name], x, 0); got[name].DType() != x.DType() {
			t.Errorf("%s came back as %v", name, got[name].DType())
		}
	}
	if entries, _ := os.ReadDir(filepath.Dir(path)); len(entries) != 1 {
		t.Errorf("the folder holds %v", entries)
	}
}

func withHeader(header, data string) string {
	return string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + data
}

var badFiles = map[string]string{
	"":                                      "empty",
	"short":                                 "cut short or damaged",
	"version https://git-lfs.github.com/v1": "git lfs pull",
	"PK\x03\x04 and so on":                  "PyTorch pickle",
	withHeader(`{"a":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}`, "1234"):                                                   "cut short",
	withHeader(`{"a":{"dtype":"U8","shape":[2],"data_offsets":[0,2]},"b":{"dtype":"U8","shape":[2],"data_offsets":[1,3]}}`, "123"): "invalid metadata offset",
	withHeader(`{"a":{"dtype":"F32","shape":[4611686018427387904,4],"data_offsets":[0,0]}}`, ""):                                   "damaged",
	withHeader(`{"a":{"dtype":"F32","shape":[0,4611686018427387904],"data_offsets":[0,0]}}`, ""):                                   "too large",
	withHeader(`{"a":{"dtype":"I8","shape":[1],"data_offsets":[0,1]}}`, "1"):                                                       `tensor "a": type I8 is not supported`,
}

func TestBadSafetensorsAreRefused(t *testing.T) {
	for content, want := range badFiles {
		_, _, err := tensor.Load(testutil.WriteFile(t, t.TempDir(), "bad.safetensors", content))
		testutil.Fails(t, err, "bad.safetensors", want)
	}
}

func FuzzLoad(f *testing.F) {
	for content := range badFiles {
		f.Add(content)
	}
	f.Add(withHeader(`{"__metadata__":{"k":"v"},"a":{"dtype":"BOOL","shape":[2],"data_offsets":[0,2]}}`, "\x00\x07"))
	f.Fuzz(func(t *testing.T, content string) {
		tensors, _, _ := tensor.Load(testutil.WriteFile(t, t.TempDir(), "a.safetensors", content))
		for name, x := range tensors {
			if values := testutil.Values[float64](t, x); len(values) != x.Size() {
				t.Errorf("%s has %d values", name, len(values))
			}
		}
	})
}
