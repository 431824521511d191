package simd

import (
	"bytes"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/scree-ml/scree/internal/compiler/dtype"
)

const canary = 12345

func near(got, want float32) bool {
	if math.IsNaN(float64(want)) {
		return math.IsNaN(float64(got))
	}
	return got == want || math.Abs(float64(got-want)) <= 1e-5*(1+math.Abs(float64(want)))
}

// isLoop reports whether a field of Kernels is a routine over slices of one length.
func isLoop(field reflect.Value) bool {
	return field.Kind() == reflect.Func && field.Type().In(field.Type().NumIn()-1).Kind() != reflect.Int
}

// arguments returns seeded arguments of length n, and the memory of the slices, with a margin past their end.
func arguments(routine reflect.Value, n int) (args []reflect.Value, memory [][]float32) {
	rng := rand.New(rand.NewPCG(uint64(n), 0))
	for param := range routine.Type().Ins() {
		if param.Kind() == reflect.Float32 {
			args = append(args, reflect.ValueOf(0.1+0.8*rng.Float32()))
			continue
		}
		x := slices.Repeat([]float32{canary}, n+20)
		for i := range x[:n] {
			x[i] = float32(rng.IntN(33)-8) / 8 // few values, so that there are ties and zeros
		}
		args, memory = append(args, reflect.ValueOf(x[:n])), append(memory, x)
	}
	return args, memory
}

// call runs a routine, and returns its results and all that its memory holds afterwards.
func call(routine reflect.Value, n int) (observed []float32) {
	args, memory := arguments(routine, n)
	for _, result := range routine.Call(args) {
		observed = append(observed, float32(result.Float()))
	}
	return append(observed, slices.Concat(memory...)...)
}

// The matrix routines are checked through package gemm.
func TestAssemblyMatchesItsPortableTwin(t *testing.T) {
	for _, k := range native() {
		for field, twin := range reflect.ValueOf(portable).Fields() {
			if !isLoop(twin) {
				continue
			}
			for _, n := range []int{0, 1, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 100, 129} {
				got, want := call(reflect.ValueOf(*k).FieldByName(field.Name), n), call(twin, n)
				if !slices.EqualFunc(got, want, near) {
					t.Errorf("%s.%s on %d elements:\n got %v\nwant %v", k.Name, field.Name, n, got, want)
					break
				}
			}
		}
	}
}

func TestBFloat16RoundsToNearestEven(t *testing.T) {
	var x []float32
	for high := range uint32(1 << 16) {
		for _, low := range []uint32{0, 0x7fff, 0x8000, 0x8001} {
			x = append(x, math.Float32frombits(high<<16|low))
		}
	}
	got, want := make([]float32, len(x)-1), make([]float32, len(x)-1)
	portable.PairBFloat16(want, x, x[1:])
	for _, k := range native() {
		if k.PairBFloat16(got, x, x[1:]); !bytes.Equal(dtype.Bytes(got), dtype.Bytes(want)) {
			t.Errorf("%s rounds otherwise", k.Name)
		}
	}
}

func TestHalvesMatchTheirScalarTwins(t *testing.T) {
	var halves []uint16
	var floats []float32
	for high := range uint32(1 << 16) {
		halves = append(halves, uint16(high))
		for _, low := range []uint32{0, 0xfff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001} {
			floats = append(floats, math.Float32frombits(high<<16|low))
		}
	}
	zipped := make([]uint32, len(halves)-3)
	Zip(zipped, halves, halves[1:])
	for i, got := range zipped {
		if uint16(got) != halves[i] || uint16(got>>16) != halves[i+1] {
			t.Fatalf("%#x and %#x zip to %#x", halves[i], halves[i+1], got)
		}
	}
	for _, d := range []dtype.DType{dtype.Float16, dtype.BFloat16} {
		h := Halves[d]
		wide, narrow := make([]float32, len(halves)-3), make([]uint16, len(floats)-3)
		h.Widen(wide, halves)
		h.Narrow(narrow, floats)
		for i, got := range wide {
			if want := h.from(halves[i]); math.Float32bits(got) != math.Float32bits(want) {
				t.Fatalf("%v %#x widens to %v, want %v", d, halves[i], got, want)
			}
		}
		for i, got := range narrow {
			if want := h.to(floats[i]); got != want {
				t.Fatalf("%v narrows to %v %#x, want %#x", floats[i], d, got, want)
			}
		}
	}
}

func TestAdamWLeavesNoDenormals(t *testing.T) {
	for _, k := range Levels() {
		p, m, v := []float32{1}, []float32{1}, []float32{1}
		for range 1000 {
			k.AdamW(p, m, v, []float32{0}, 1, 1, 0.1, 0.9, 0.1, 1e-3, 1, 1e-8)
		}
		if m[0] != 0 || v[0] != 0 {
			t.Errorf("%s: the moments are %v and %v", k.Name, m[0], v[0])
		}
	}
}

// TestErrorBounds samples every binade of both signs, denormals, infinities and NaN.
func TestErrorBounds(t *testing.T) {
	stride := uint64(4099)
	if testing.Short() {
		stride = 262147
	}
	x := []float32{0, float32(math.Copysign(0, -1)), 1, -1, float32(math.Inf(1)), float32(math.Inf(-1)), math.MaxFloat32, 88.72, 88.73}
	for bits := uint64(1); bits < 1<<32; bits += stride {
		x = append(x, math.Float32frombits(uint32(bits)))
	}
	got := make([]float32, len(x))
	for _, k := range Levels() {
		for _, c := range []struct {
			name  string
			ours  func(dst, x []float32)
			exact func(float64) float64
			ulps  float64
		}{{"exp", k.Exp, math.Exp, 2}, {"log", k.Log, math.Log, 2}, {"tanh", k.Tanh, math.Tanh, 3}, {"erf", k.Erf, math.Erf, 2}} {
			c.ours(got, x)
			worst := 0.0
			for i, v := range x {
				want := c.exact(float64(v))
				size := float32(math.Abs(want))
				ulps := math.Abs(float64(got[i])-want) / float64(math.Nextafter32(size, math.MaxFloat32)-size)
				if got[i] == float32(want) || math.IsNaN(want) && math.IsNaN(float64(got[i])) {
					continue
				}
				if worst = max(worst, ulps); !(ulps <= c.ulps) {
					t.Fatalf("%s %s(%g) = %g, want %g", k.Name, c.name, v, got[i], want)
				}
			}
			t.Logf("%s %s: %.2f ulp", k.Name, c.name, worst)
		}
	}
}

func TestGELUIsAsAccurateAsErf(t *testing.T) {
	var x []float32
	for v := float32(-15); v < 15; v += 1.0 / 1024 {
		x = append(x, v, v*0x1p-20, v*0x1p100)
	}
	values, slopes := make([]float32, len(x)), make([]float32, len(x))
	for _, k := range Levels() {
		k.GELU(values, x)
		k.GELUGrad(slopes, x, slices.Repeat([]float32{1}, len(x)))
		for i := range x {
			v := float64(x[i])
			cdf, density := (1+math.Erf(v/math.Sqrt2))/2, math.Exp(-v*v/2)/math.Sqrt(2*math.Pi)
			if !(math.Abs(float64(values[i])-v*cdf) <= 2.5e-7*math.Abs(v) && math.Abs(float64(slopes[i])-cdf-v*density) <= 2.5e-7) {
				t.Fatalf("%s at %g: %g with a slope of %g, want %g and %g", k.Name, v, values[i], slopes[i], v*cdf, cdf+v*density)
			}
		}
	}
}
