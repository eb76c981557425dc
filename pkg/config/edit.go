package config

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Change sets a key of a config file. With no values it removes the key.
type Change struct {
	Name   string   `json:"name"`
	Values []string `json:"values"`
}

// Given returns what the flags and the environment set, with paths that hold from any directory.
func Given(in Input) ([]Change, error) {
	v := Values{items: map[string][]Item{}}
	v.override(in)
	var changes []Change
	for _, s := range Known() {
		c := Change{Name: s.Name}
		for _, item := range v.items[s.Name] {
			if strings.Contains(s.Usage, "`FILE`") || strings.Contains(s.Usage, "`DIR`") {
				var err error
				if item.Text, err = parsePath(item.Text); err != nil {
					return nil, err
				}
			}
			c.Values = append(c.Values, item.Text)
		}
		if len(c.Values) > 0 {
			changes = append(changes, c)
		}
	}
	return changes, nil
}

// ParseChanges reads settings that are part of another file. A key with a + adds to its values in base.
func ParseChanges(path string, settings *yaml.Node, base []Change) ([]Change, error) {
	entries, err := parseMapping(path, settings)
	changes := slices.Clone(base)
	for _, e := range entries {
		c := Change{Name: e.name}
		if at := slices.IndexFunc(changes, func(c Change) bool { return c.Name == e.name }); at >= 0 {
			if e.appends {
				c.Values = slices.Clone(changes[at].Values)
			}
			changes = slices.Delete(changes, at, at+1)
		}
		for _, item := range e.items {
			c.Values = append(c.Values, item.Text)
		}
		changes = append(changes, c)
	}
	return changes, err
}

// Edit returns a config file with the changes made. Its other keys and its comments stay, and a file
// that needs no change is returned as it is.
func Edit(path string, text []byte, changes []Change) ([]byte, error) {
	entries, err := parseFile(path, text)
	if err != nil {
		return nil, err
	}
	have := Values{items: map[string][]Item{}}
	have.merge(entries)
	changes = slices.DeleteFunc(slices.Clone(changes), have.Has)
	if len(changes) == 0 {
		return text, nil
	}

	var out bytes.Buffer
	var doc yaml.Node
	if len(entries) == 0 {
		// YAML has nowhere to keep the comments of a file with no keys.
		doc = yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}
		for line := range strings.Lines(string(text)) {
			if strings.HasPrefix(strings.TrimSpace(line), "#") {
				out.WriteString(strings.TrimSpace(line) + "\n")
			}
		}
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); len(doc.Content) == 0 || isNull(doc.Content[0]); {
		if err := decoder.Decode(&doc); err != nil {
			return nil, InvalidYAML(path, err)
		}
	}
	for _, c := range changes {
		c.applyTo(doc.Content[0])
	}
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err = errors.Join(encoder.Encode(&doc), encoder.Close())
	return out.Bytes(), err
}

// Has reports whether the setting has exactly the change's values.
func (v Values) Has(c Change) bool {
	return slices.EqualFunc(v.items[c.Name], c.Values, func(item Item, value string) bool { return item.Text == value })
}

func (c Change) applyTo(mapping *yaml.Node) {
	var pairs []*yaml.Node
	placed := len(c.Values) == 0
	for pair := range slices.Chunk(mapping.Content, 2) {
		switch {
		case strings.TrimSuffix(pair[0].Value, "+") != c.Name:
			pairs = append(pairs, pair...)
		case !placed:
			value := c.node()
			if value.Kind == yaml.ScalarNode {
				value.LineComment = pair[1].LineComment
			}
			pair[0].Value = c.Name
			pairs, placed = append(pairs, pair[0], value), true
		}
	}
	if !placed {
		pairs = append(pairs, scalar(c.Name), c.node())
	}
	mapping.Content = pairs
}

func (c Change) node() *yaml.Node {
	if len(c.Values) == 1 {
		return scalar(c.Values[0])
	}
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for _, value := range c.Values {
		list.Content = append(list.Content, scalar(value))
	}
	return list
}

var bare = regexp.MustCompile(`^[A-Za-z/][\w./=-]*(:[\w/][\w./=-]*)*$`)

func scalar(text string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	if !bare.MatchString(text) || strings.EqualFold(text, "null") {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}
