package run

import (
	"fmt"
	"strings"
	"testing"

	"gonum.org/v1/plot"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/backend/cpu"
	"github.com/scree-ml/scree/internal/host/progress"
	"github.com/scree-ml/scree/internal/testing/testutil"
)

func TestADeviceThatDisagreesWithTheCPUIsNotTaken(t *testing.T) {
	rounding, err := cpu.New(cpu.Config{BFloat16: true})
	testutil.Must(t, err)
	portable, err := cpu.New(cpu.Config{Level: "portable"})
	testutil.Must(t, err)
	for _, c := range []struct {
		device    backend.Device
		precision string
		agrees    bool
	}{{portable, "f32", true}, {rounding, "bf16", true}, {rounding, "f32", false}} {
		notes := ""
		ctx := progress.WithNotes(t.Context(), func(format string, args ...any) { notes += fmt.Sprintf(format, args...) })
		got, err := placement{device: c.device, precision: c.precision, asked: c.precision}.prove(ctx, 128)
		if err != nil || got.device == c.device != c.agrees || strings.Contains(notes, "using the CPU, because") == c.agrees {
			t.Errorf("%v for %s gave %v, %v, and said %q", c.device, c.precision, got, err, notes)
		}
	}
}

func TestALabelThatTheFontLacksHasItsNumber(t *testing.T) {
	for label, want := range map[string]string{"日本語": "#7", "ok 😀": "#7 ok", "Grüße": "Grüße"} {
		if got := drawable(label, 7, plot.New().Y.Tick.Label); got != want {
			t.Errorf("%s is drawn as %q, want %q", label, got, want)
		}
	}
}
