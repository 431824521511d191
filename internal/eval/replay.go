package eval

import (
	"slices"

	"github.com/scree-ml/scree/internal/compiler/graph"
)

// A Replay makes a commit again on other inputs, without building or capturing its graph.
// The variables that it assigns are taken as they then are, and all else as it was.
type Replay struct {
	first *run
	// sources has, for each entry that reads a replaced buffer, its place among the inputs and then the variables.
	sources map[int]int
}

// Record is [Commit] for an output that was built from some inputs, which are dense data. It returns
// no Replay if the graph has other data that is younger than the inputs, which may have been made from them.
func Record(inputs []*graph.Node, assignments []Assignment, output *graph.Node) (*Replay, error) {
	replaced := storagesOf(inputs, assignments)
	first, err := runOnce(assignments, []*graph.Node{output})
	if err != nil || first == nil || len(first.outputs) == 0 {
		return nil, err
	}
	p := &Replay{first, make(map[int]int)}
	for i, e := range first.request.Entries {
		if !e.IsInput() {
			continue
		}
		switch source := slices.Index(replaced, e.Value.Storage); {
		case source >= 0:
			p.sources[i] = source
		case e.Node.ID() > inputs[0].ID() && !e.Node.Op().Is(graph.View):
			return nil, nil
		}
	}
	return p, nil
}

func storagesOf(inputs []*graph.Node, assignments []Assignment) []*graph.Storage {
	nodes := slices.Clone(inputs)
	for _, a := range assignments {
		nodes = append(nodes, a.Variable.Node())
	}
	storages := make([]*graph.Storage, len(nodes))
	for i, n := range nodes {
		if value := n.Value(); value != nil {
			storages[i] = value.Storage
		}
	}
	return storages
}

// Run returns the output for inputs of the same types and devices.
func (p *Replay) Run(inputs []*graph.Node) (*graph.Node, error) {
	first := p.first
	storages, entries := storagesOf(inputs, first.assignments), first.request.Entries
	for i, source := range p.sources {
		entries[i].Value = &graph.Value{Storage: storages[source], Layout: entries[i].Value.Layout}
	}
	output := graph.NewData(first.outputs[0].Type(), first.device, nil, nil)
	next := &run{
		request: first.request, device: first.device, assignments: first.assignments, outputs: []*graph.Node{output},
		compiled: first.compiled, scalars: first.scalars,
	}
	return output, next.execute()
}
