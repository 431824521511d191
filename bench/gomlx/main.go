// Command gomlx times the step of "work mlp" on GoMLX's pure-Go back end. It is a
// module of its own, so that scree does not depend on GoMLX.
package main

import (
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gomlx/gomlx/backends/simplego"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/tensors"
	"github.com/gomlx/gomlx/pkg/ml/context"
	"github.com/gomlx/gomlx/pkg/ml/layers"
	"github.com/gomlx/gomlx/pkg/ml/layers/activations"
	"github.com/gomlx/gomlx/pkg/ml/train"
	"github.com/gomlx/gomlx/pkg/ml/train/losses"
	"github.com/gomlx/gomlx/pkg/ml/train/optimizers"
)

const batch, width, classes, steps = 64, 784, 10, 200

func model(ctx *context.Context, _ any, inputs []*graph.Node) []*graph.Node {
	hidden := activations.Relu(layers.DenseWithBias(ctx.In("hidden"), inputs[0], 256))
	return []*graph.Node{layers.DenseWithBias(ctx.In("out"), hidden, classes)}
}

func randomBatch() (inputs, labels []*tensors.Tensor) {
	pixels, answers := make([]float32, batch*width), make([]int32, batch)
	for i := range pixels {
		pixels[i], answers[i%batch] = float32(rand.NormFloat64()), rand.Int32N(classes)
	}
	return append(inputs, tensors.FromFlatDataAndDimensions(pixels, batch, width)), append(labels, tensors.FromFlatDataAndDimensions(answers, batch, 1))
}

func main() {
	backend, err := simplego.New("")
	if err != nil {
		log.Fatal(err)
	}
	optimizer := optimizers.Adam().LearningRate(1e-4).WeightDecay(0.01).Done()
	trainer := train.NewTrainer(backend, context.New(), model, losses.SparseCategoricalCrossEntropyLogits, optimizer, nil, nil)
	var times []float64
	for range steps {
		inputs, labels := randomBatch()
		start := time.Now()
		metrics, err := trainer.TrainStep(nil, inputs, labels)
		if err != nil {
			log.Fatal(err)
		}
		metrics[0].Value()
		times = append(times, time.Since(start).Seconds()*1e3)
	}
	slices.Sort(times)
	fmt.Println(times[steps/2])
}
