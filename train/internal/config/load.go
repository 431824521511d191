package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/scree-ml/scree/configs"
	"github.com/scree-ml/scree/internal/textfile"
	"github.com/scree-ml/scree/internal/userpath"
	"github.com/scree-ml/scree/train"
)

// Load reads a config file, or the bundled config of that name if there is no
// such file, and applies overrides of the form dotted.key=YAML.
func Load(path string, overrides []string) (*Config, error) {
	text, err := textfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		if text, err = configs.Files.ReadFile(path); err != nil {
			bundled, _ := fs.Glob(configs.Files, "*") // the pattern is well formed
			return nil, fmt.Errorf("%s: no such file; the bundled configs are %s", path, strings.Join(bundled, ", "))
		}
	}
	if err != nil {
		return nil, err
	}
	root, err := parse(text)
	if err != nil {
		return nil, errors.New(path + yamlLine.ReplaceAllString(err.Error(), "$1$2: "))
	}
	dropTemplates(root, Keys())
	if err := flatten(root); err != nil {
		return nil, fmt.Errorf("%s:%w", path, err)
	}
	d := decoder{overrides: make(map[*yaml.Node]string)}
	for _, override := range overrides {
		if err := d.override(root, override); err != nil {
			return nil, fmt.Errorf("-set %s: %w", override, err)
		}
	}
	task, err := d.task(root, path)
	if err != nil {
		return nil, err
	}
	d.Config = defaults(path, task)
	if err := d.decode(root); err != nil {
		return nil, err
	}
	d.expandPaths()
	return d.Config, d.check()
}

// task looks up the key that decides which others there are.
func (d *decoder) task(root *yaml.Node, path string) (train.Task[any, any], error) {
	name, origin := defaultTask, path
	if at := keyIndex(root, "task"); at >= 0 && !isNull(root.Content[at+1]) {
		name, origin = root.Content[at+1].Value, cmp.Or(d.overrides[root.Content[at]], fmt.Sprintf("%s:%d", path, root.Content[at].Line))
	}
	tasks := train.Tasks()
	task, ok := tasks[strings.ToLower(name)]
	if !ok {
		return task, fmt.Errorf("%s: task: %q is not supported; use %s", origin, name, strings.Join(slices.Sorted(maps.Keys(tasks)), " or "))
	}
	return task, nil
}

func (c *Config) expandPaths() {
	for _, path := range []*string{&c.Model.From, &c.Tokenizer, &c.Output, &c.Data.ChatTemplate} {
		*path = userpath.Expand(*path)
	}
	for _, paths := range [][]string{c.Data.Train, c.Data.Val} {
		for i, path := range paths {
			paths[i] = userpath.Expand(path)
		}
	}
}

var yamlLine = regexp.MustCompile(`^(?:yaml(?:(:) line (\d+))?: )?`)

// parse reads exactly one document. An empty text is null.
func parse(text []byte) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var document, extra yaml.Node
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}, nil
	} else if err != nil {
		return nil, err
	}
	if err := decoder.Decode(&extra); err == nil && !isNull(extra.Content[0]) {
		return nil, fmt.Errorf("yaml: line %d: a second document starts here; a config is one", extra.Line)
	} else if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return document.Content[0], nil
}

func isNull(n *yaml.Node) bool { return n.ShortTag() == "!!null" }

// override puts a value into the tree, making the sections on its way.
func (d *decoder) override(root *yaml.Node, override string) error {
	path, text, ok := strings.Cut(override, "=")
	keys := strings.Split(strings.TrimSpace(path), ".")
	if !ok || slices.Contains(keys, "") {
		return errors.New("the form is KEY=VALUE, as in train.steps=100")
	}
	value, err := parseValue(text, strings.HasSuffix(keys[len(keys)-1], "_pattern"))
	if err != nil {
		return fmt.Errorf("the value is not YAML, so quote it: %w", err)
	}
	pair, err := reach(root, keys, func(key *yaml.Node) { d.overrides[key] = "-set " + override })
	if err != nil {
		return err
	}
	pair[1] = value
	d.overrides[pair[0]], d.overrides[value] = "-set "+override, "-set "+override
	return nil
}

// parseValue reads the value of an override. Bare text is taken whole, where
// YAML would drop what looks like a comment, an anchor or a tag.
func parseValue(text string, isPatterns bool) (*yaml.Node, error) {
	value, err := parse([]byte(text))
	if err != nil {
		return nil, err
	}
	bare := strings.TrimSpace(text)
	marked := value.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0 || strings.HasPrefix(bare, "!!") ||
		value.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 && value.Value != ""
	if tag := value.ShortTag(); value.Kind == yaml.ScalarNode && !marked && value.Value != bare && (tag == "!!str" || tag == "!!null" || !strings.HasPrefix(tag, "!!")) {
		value.SetString(bare)
		value.Style = yaml.DoubleQuotedStyle
	}
	if isPatterns {
		keepDots(value)
	}
	return value, flatten(value)
}
