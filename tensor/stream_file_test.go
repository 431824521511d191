package tensor_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/tensor"
)

func TestAFilesStreamIsReadInPiecesAndWidened(t *testing.T) {
	x, path := tensor.NewRNG(1).Normal(1201, 999).Clone(), filepath.Join(t.TempDir(), "x.safetensors")
	for _, stored := range []tensor.DType{tensor.Float32, tensor.BFloat16, tensor.Float16, tensor.Float64} {
		testutil.Must(t, tensor.Save(map[string]*tensor.Tensor{"before": tensor.Ones(3), "x": x.Cast(stored)}, path, nil))
		file, err := tensor.Open(path)
		testutil.Must(t, err)
		s, err := file.Stream("x")
		testutil.Must(t, err)
		want := x.Cast(stored).Cast(tensor.Float32)
		testutil.Close(t, "as stored", s.Tensor().Cast(tensor.Float32), want, 0)
		testutil.Close(t, "widened", s.Cast(tensor.Float32).Tensor(), want, 0)
		testutil.Close(t, "some rows", s.Cast(tensor.Float32).Narrow(600, 5).Tensor(), want.Narrow(0, 600, 5), 0)

		testutil.Must(t, os.Truncate(path, int64(s.Bytes()-100)))
		if err := tensor.Eval(s.Cast(tensor.Float32).Tensor()); err == nil || !strings.Contains(err.Error(), `tensor "x"`) {
			t.Errorf("a file of %v that was cut short gave %v", stored, err)
		}
		testutil.Must(t, file.Close())
	}
}
