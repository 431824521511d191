package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/scree-ml/scree/internal/atomicfile"
	"github.com/scree-ml/scree/internal/hub"
	"github.com/scree-ml/scree/internal/progress"
	"github.com/scree-ml/scree/internal/textfile"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// frozenBaseFile is ours. In a checkpoint of a network whose body did not train, it names the model that has the body.
const frozenBaseFile = "frozen_base.json"

type frozenBase struct {
	Name string `json:"base_model_name_or_path"`
}

// Inspect returns the config of anything that [Load] or [LoadNetwork] reads, and the head that it was saved
// with. One that was only pretrained, as BERT was, has NoHead.
func Inspect(ctx context.Context, name string, overrides Config) (Config, Head, error) {
	l, _, err := newLoader(ctx, name, LoadOptions{Overrides: overrides})
	if err != nil {
		return nil, "", err
	}
	return l.config, l.head(), nil
}

func (l *loader) head() Head {
	switch architectures := fmt.Sprint(l.config["architectures"]); {
	case strings.Contains(architectures, string(TokenHead)):
		return TokenHead
	case strings.Contains(architectures, string(SequenceHead)), strings.Contains(architectures, "ForImageClassification"), l.family.Type == timmType:
		return SequenceHead
	case l.family.New != nil:
		return LanguageHead
	}
	return NoHead
}

// LoadNetwork is [LoadWith] for a network with some head. What the files lack of that head has random weights,
// and is listed in Fresh. With labels that are not nil, its last layer is new, and has those outputs.
// Any other head in the files is passed over. Frozen leaves the head trainable.
func LoadNetwork(ctx context.Context, name string, head Head, labels []string, options LoadOptions) (*Network, error) {
	l, adapter, err := newLoader(ctx, name, options)
	if err != nil {
		return nil, err
	}
	if adapter != nil && (labels != nil || head != l.head() && head != NoHead) {
		return nil, fmt.Errorf("%s is an adapter, whose head and labels cannot change; start from its merged model", name)
	}
	if labels != nil {
		l.config = l.config.WithLabels(labels)
	}
	delete(l.config, generationFile)
	// An adapter brings its own last layer.
	n, err := l.loadNetwork(head, labels != nil || adapter != nil || head != l.head())
	if err == nil && adapter != nil {
		err = loadAdapter(ctx, n, *adapter)
		n.Fresh = slices.DeleteFunc(n.Fresh, func(module string) bool { return nn.Named(n)[module+".weight"].Trainable() })
	}
	if err != nil {
		return nil, err
	}
	nn.SetTraining(n, false)
	return n, nil
}

func (l *loader) loadNetwork(head Head, newOutputs bool) (n *Network, err error) {
	if n, err = l.family.buildNetwork(l.config, head); err != nil {
		return nil, fmt.Errorf("%s: %w", l.path, err)
	}
	weights, err := l.openNetworkWeights(n)
	if err != nil {
		return nil, err
	}
	defer l.release(weights, &err)
	optional, ofHead := make(map[*tensor.Variable]bool), nn.Params(n.Head)
	var replaced []*tensor.Variable
	if newOutputs && len(n.Head) > 0 {
		replaced = nn.Params(n.Head[len(n.Head)-1])
	}
	for _, v := range nn.Variables(n) {
		optional[v.Variable] = slices.Contains(ofHead, v.Variable) || notNeeded.MatchString(v.Name)
		if slices.Contains(replaced, v.Variable) {
			delete(weights.stored, v.Name)
		}
		if _, stored := weights.stored[v.Name]; !stored && optional[v.Variable] && !v.Buffer {
			n.Fresh = append(n.Fresh, v.Name[:strings.LastIndex(v.Name, ".")])
		}
	}
	n.Fresh = slices.Compact(n.Fresh)
	if err := weights.give(n, optional, l.Frozen, l.Lazy); err != nil {
		return nil, fmt.Errorf("%s does not fit its config: %w", weights.path, err)
	}
	return n, nil
}

var (
	// notNeeded matches the tensors of a body that change no result.
	notNeeded = regexp.MustCompile(`\.(pooler\.dense\.\w+|position_ids|token_type_ids|mask_token|num_batches_tracked)$`)
	// otherHeads matches the tensors of heads that lie among a body's, in files that have no prefix.
	otherHeads = regexp.MustCompile(`^(cls|lm_head|fc)\.`)
	oldNames   = strings.NewReplacer("LayerNorm.gamma", "LayerNorm.weight", "LayerNorm.beta", "LayerNorm.bias")
)

// openNetworkWeights leaves out the tensors of other heads. Those of a body that the network lacks stay, as a fault.
func (l *loader) openNetworkWeights(n *Network) (*weights, error) {
	keep := func(stored string) string {
		if l.family.Rename != nil && l.family.Rename(stored) == "" {
			return ""
		}
		return oldNames.Replace(stored)
	}
	w, err := openWeights(l.ctx, l.repo, keep)
	if err != nil {
		return nil, err
	}
	variables, found := nn.Named(n), w.stored
	delete(variables, l.family.Head)
	prefixed := slices.ContainsFunc(slices.Collect(maps.Keys(found)), func(name string) bool { return strings.HasPrefix(name, n.Prefix+".") })
	w.stored = make(map[string]storedTensor)
	var unused []string
	for stored, t := range found {
		name := variableName(n, stored, variables)
		ofAHead := otherHeads.MatchString(stored) || !strings.HasPrefix(name, n.Prefix+".") || prefixed && name != stored
		if variables[name] != nil || !ofAHead && !notNeeded.MatchString(name) {
			w.stored[name] = t
		} else if first, _, _ := strings.Cut(stored, "."); ofAHead {
			unused = append(unused, first)
		}
	}
	if len(unused) > 0 {
		progress.Notef(l.ctx, "%s: passing over the weights of %s", l.repo.Name, strings.Join(slices.Compact(slices.Sorted(slices.Values(unused))), ", "))
	}
	if err := l.addFrozenBase(w, n); err != nil {
		return nil, errors.Join(err, w.close())
	}
	return w, nil
}

func (l *loader) addFrozenBase(w *weights, n *Network) error {
	if !l.repo.IsFolder() || l.isBase {
		return nil
	}
	path, err := l.repo.Optional(l.ctx, frozenBaseFile)
	if path == "" || err != nil {
		return err
	}
	var base frozenBase
	if err := textfile.ReadJSON(path, &base); err != nil {
		return err
	}
	other := *l
	other.isBase = true
	if other.repo, err = hub.Open(base.Name); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	body, err := other.openNetworkWeights(n)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	maps.Copy(body.stored, w.stored)
	w.files, w.stored = append(w.files, body.files...), body.stored
	return nil
}

// adoptHead gives the config of a base the head of an adapter that peft saved, which has no config of its own.
func (l *loader) adoptHead(adapter hub.Repo) error {
	var fields peftConfig
	path, err := adapter.File(l.ctx, hub.AdapterFile)
	if err == nil {
		err = textfile.ReadJSON(path, &fields)
	}
	head := map[string]Head{"SEQ_CLS": SequenceHead, "TOKEN_CLS": TokenHead}[fields.Task]
	if err != nil || head == "" && l.head() != SequenceHead {
		return err
	}
	stored, _, err := readAdapterWeights(l.ctx, adapter)
	last := cmp.Or(stored["classifier.out_proj.weight"], stored["classifier.weight"], stored["score.weight"])
	if err != nil || last == nil || last.Rank() != 2 {
		return err
	}
	if labels, _ := l.config.Labels(); len(labels) != last.Dim(0) { // a fault in them comes up again
		l.config["num_labels"] = last.Dim(0)
	}
	l.config["architectures"] = []Head{cmp.Or(head, SequenceHead)}
	return nil
}

// Save is [SaveWith] for a network.
func (n *Network) Save(folder string, options SaveOptions) error { return save(n, folder, options) }

// SaveAdapter is the function of that name, for a network.
func (n *Network) SaveAdapter(folder string, lora nn.LoRAConfig, base string) error {
	return saveAdapter(n, folder, lora, base)
}

// Describe is the function of that name, for a network. The base is also where its frozen parameters are.
func (n *Network) Describe(folder, base string) error {
	frozen := func(p *tensor.Variable) bool { return !p.Trainable() }
	if _, adapted := nn.LoRAOf(n); !adapted && base != "" && slices.ContainsFunc(nn.Params(n), frozen) {
		if err := atomicfile.WriteJSON(filepath.Join(folder, frozenBaseFile), frozenBase{base}); err != nil {
			return err
		}
	}
	return describe(n, folder, base)
}
