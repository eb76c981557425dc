package registries

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"skerry/pkg/config"
)

// parser walks the YAML tree, and keeps the first error. Values are taken as they are written, so
// that a password of digits stays what it is.
type parser struct {
	path string
	file File
	err  error
}

func (p *parser) failf(at *yaml.Node, format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf("%s, line %d: %w", p.path, at.Line, fmt.Errorf(format, args...))
	}
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func (p *parser) each(n *yaml.Node, visit func(key, value *yaml.Node)) {
	if n = resolve(n); n.Kind != yaml.MappingNode && n.ShortTag() != "!!null" {
		p.failf(n, "expected lines of the form `key: value`, with a space after the colon")
		return
	}
	firstAt := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		key := pair[0]
		if line := firstAt[key.Value]; line != 0 {
			p.failf(key, "this key is already set on line %d; merge the two", line)
		}
		firstAt[key.Value] = key.Line
		visit(key, pair[1])
	}
}

// fields says what to do with the value of each key that is honoured.
type fields map[string]func(*yaml.Node)

func (p *parser) fields(n *yaml.Node, known fields) {
	p.each(n, func(key, value *yaml.Node) {
		read, ok := known[key.Value]
		switch {
		case ok:
			read(value)
		case key.Value == "rewrite":
			p.failf(key, "rewrite is not supported; to put a prefix before every image's name, end the endpoint in /v2/PREFIX")
		case !config.IsPlausibleKey(key.Value):
			p.failf(key, "expected `key: value`, with one of %s as the key", strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		default:
			p.failf(key, "the key %q is not supported here; use one of %s, and check the line's indentation", key.Value, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
	})
}

func (p *parser) hosts(n *yaml.Node, read func(host string, value *yaml.Node)) {
	p.each(n, func(key, value *yaml.Node) {
		host, err := parseHost(key.Value)
		if err != nil {
			p.failf(key, "%w", err)
		}
		read(host, value)
	})
}

// list takes one value for a list of one.
func list(n *yaml.Node) []*yaml.Node {
	switch n = resolve(n); {
	case n.Kind == yaml.SequenceNode:
		return n.Content
	case n.ShortTag() == "!!null":
		return nil
	}
	return []*yaml.Node{n}
}

func (p *parser) text(n *yaml.Node) string {
	text, err := config.YAMLText(n)
	if err != nil {
		p.failf(n, "the key %w", err)
	}
	return strings.TrimRight(text, "\n")
}

func (p *parser) into(field *string) func(*yaml.Node) {
	return func(n *yaml.Node) { *field = p.text(n) }
}
