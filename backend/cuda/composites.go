package cuda

import (
	"github.com/scree-ml/scree/backend/cuda/internal/kernels"
	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/internal/plan"
)

// composites holds the hand-written kernels. The elementwise composites, AdamW
// and GELU among them, need none: each one's definition fuses into one kernel.
var composites = map[string]func(*builder, *plan.Step){
	graph.LayerNorm:        (*builder).layerNorm,
	graph.LayerNormGrad:    (*builder).layerNormGrad,
	graph.CrossEntropy:     (*builder).crossEntropy,
	graph.CrossEntropyGrad: (*builder).crossEntropyGrad,
	graph.Attention:        (*builder).attention,
	graph.AttentionGrad:    (*builder).attentionGrad,
	graph.Exchange:         (*builder).exchange,
	plan.Await:             (*builder).await,
}

func (d *device) HasKernel(name string, inputs []graph.Type) bool {
	if name == graph.Attention || name == graph.AttentionGrad {
		width := tileWidth(inputs[0].Shape, inputs[2].Shape)
		return width <= maxTileWidth && d.attentionShared(width, 4) <= d.sharedMemory
	}
	return composites[name] != nil
}

func lastAxis(o plan.Operand) int { return o.Shape[len(o.Shape)-1] }

func addresses(operands []plan.Operand) (params []any) {
	for _, o := range operands {
		params = append(params, o)
	}
	return params
}

func (b *builder) layerNorm(s *plan.Step) {
	f, rows := &function{source: kernels.Source("layer_norm.cu"), name: "layer_norm"}, s.Out[1].Size()
	b.each(f, rows*warp, addresses(s.Out), addresses(s.In), rows, lastAxis(s.In[0]), s.Settings[0])
}

func (b *builder) layerNormGrad(s *plan.Step) {
	rows, width := s.In[2].Size(), lastAxis(s.In[0])
	table := func(o plan.Operand) plan.Operand { // as [rows, width]
		o.Layout, _ = o.Reshape([]int{rows, o.Size() / rows})
		o.Layout = o.Broadcast([]int{rows, width})
		return o
	}
	x, mean, rstd, dy := table(s.In[0]), table(s.In[2]), table(s.In[3]), table(s.In[4])
	step := func(op graph.Op, args ...int) plan.Instr { return plan.Instr{Op: op, DType: dtype.Float32, Args: args} }
	product := plan.Program{Instrs: []plan.Instr{step(graph.Sub, 0, 1), step(graph.Mul, 4, 2), step(graph.Mul, 5, 3)}, Results: []int{6}}
	b.reduce(graph.Sum, []int{0}, []plan.Operand{x, mean, rstd, dy}, product, s.Out[1])
	b.reduce(graph.Sum, []int{0}, []plan.Operand{dy}, identity, s.Out[2])
	// This comes last, because it may write over x or dy.
	b.each(&function{source: kernels.Source("layer_norm.cu"), name: "layer_norm_grad"}, rows*warp, s.Out[0], addresses(s.In), rows, width)
}

func (b *builder) crossEntropy(s *plan.Step) { b.overTargets(s, "cross_entropy") }

func (b *builder) crossEntropyGrad(s *plan.Step) { b.overTargets(s, "cross_entropy_grad") }

func (b *builder) overTargets(s *plan.Step, name string) {
	const maxThreads = 512
	logits, targets, ignored := s.In[0], s.In[1], int(s.Settings[0])
	b.checkIndices(graph.CrossEntropy, targets, logits.Shape, len(logits.Shape)-1, &ignored)
	rows, classes := targets.Size(), lastAxis(logits)
	threads := min(ceil(classes, 8*warp)*warp, maxThreads)
	f := &function{source: kernels.Source("cross_entropy.cu"), name: name}
	b.emit(b.launch(f, min(rows, maxBlocks), threads, addresses(s.Out), addresses(s.In), rows, classes, ignored))
}
