// Cost prints what a full-size training step asks of a GPU in bfloat16: the launches, the least
// bytes that they move and their arithmetic, by kernel, and the step's memory. It needs no GPU.
// With -run it makes the step on one, and adds the times.
//
//	cost [-run] gpt2|lora
package main

import (
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/backend/cuda"
	"github.com/scree-ml/scree/backend/cuda/internal/kernels"
)

func main() {
	onGPU := flag.Bool("run", false, "time each kernel on the first GPU")
	flag.Parse()
	w, ok := workloads[flag.Arg(0)]
	if !ok || flag.NArg() > 1 {
		log.Fatal("usage: cost [-run] gpt2|lora")
	}
	report := count
	if *onGPU {
		report = measure
	}
	if err := report(w); err != nil {
		log.Fatal(err)
	}
}

func count(w workload) error {
	r, err := rehearse(w, kernels.H100(true))
	if err == nil {
		fmt.Printf("%vpeak memory: %s\n", r.costs(), humanize.IBytes(uint64(r.memory)))
	}
	return err
}

func measure(w workload) error {
	const warmUp, timed = 5, 10
	device, err := cuda.Open(cuda.Config{BFloat16: true})
	if err != nil {
		return err
	}
	step, err := w.prepare(device)
	repeat := func(times int) time.Duration {
		start := time.Now()
		for i := 0; i < times && err == nil; i++ {
			err = step()
		}
		return time.Since(start) / time.Duration(times)
	}
	repeat(warmUp)
	whole := repeat(timed)
	costs := device.(timer).Time(func() { repeat(1) })
	if err == nil {
		fmt.Printf("%va step on %v, as graphs, without overlapping the host's work: %v\n", costs, device, whole.Round(10*time.Microsecond))
	}
	return err
}

// A timer is what package cuda's devices are.
type timer interface {
	backend.Device
	Time(f func()) kernels.Costs
}
