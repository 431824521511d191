package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/scree-ml/scree/configs"
	"github.com/scree-ml/scree/internal/textfile"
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
	d := decoder{Config: defaults(path), overrides: make(map[*yaml.Node]string)}
	for _, override := range overrides {
		if err := d.override(root, override); err != nil {
			return nil, fmt.Errorf("-set %s: %w", override, err)
		}
	}
	if err := d.decode(root); err != nil {
		return nil, err
	}
	return d.Config, d.check()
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
func (d *decoder) override(section *yaml.Node, override string) error {
	path, text, ok := strings.Cut(override, "=")
	keys := strings.Split(strings.TrimSpace(path), ".")
	if !ok || slices.Contains(keys, "") {
		return errors.New("the form is KEY=VALUE, as in train.steps=100")
	}
	value, err := parse([]byte(text))
	if err != nil {
		return fmt.Errorf("the value is not YAML, so quote it: %w", err)
	}
	for depth, key := range keys {
		if section.Kind == yaml.AliasNode {
			*section = *section.Alias
			section.Content = slices.Clone(section.Content)
		}
		if isNull(section) {
			*section = yaml.Node{Kind: yaml.MappingNode}
		}
		if section.Kind != yaml.MappingNode {
			return fmt.Errorf("%q has no keys", strings.Join(keys[:depth], "."))
		}
		at := 0
		for at < len(section.Content) && !strings.EqualFold(section.Content[at].Value, key) {
			at += 2
		}
		if at == len(section.Content) {
			section.Content = append(section.Content, nil, &yaml.Node{Kind: yaml.MappingNode})
		}
		if section.Content[at] == nil || depth == len(keys)-1 {
			section.Content[at] = &yaml.Node{Kind: yaml.ScalarNode, Value: key}
			d.overrides[section.Content[at]] = "-set " + override
		}
		if depth == len(keys)-1 {
			section.Content[at+1] = value
			d.overrides[value] = "-set " + override
		}
		section = section.Content[at+1]
	}
	return nil
}
