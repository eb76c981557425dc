package config

import (
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// fileEntry is one key of a config file.
type fileEntry struct {
	name    string
	items   []Item
	appends bool
}

// parseFile reads the keys of one file. Values are taken as they are written, so that YAML's
// guesses turn neither 0640 nor a token of digits into another number.
func parseFile(path string, text []byte) ([]fileEntry, error) {
	entries, err := parseEntries(path, text)
	if err != nil {
		return nil, ExplainPaste(path, text, err)
	}
	return entries, nil
}

func parseEntries(path string, text []byte) ([]fileEntry, error) {
	root, err := parseDocument(path, text)
	if err != nil || root == nil {
		return nil, err
	}
	return parseMapping(path, root)
}

func parseMapping(path string, root *yaml.Node) ([]fileEntry, error) {
	if root.Kind != yaml.MappingNode {
		return nil, fmt.Errorf("%s, line %d: expected lines of the form `key: value`, with a space after the colon", path, root.Line)
	}
	known := map[string]Setting{}
	for _, s := range Known() {
		known[s.Name] = s
	}
	var entries []fileEntry
	firstAt := map[string]int{}
	for i := 0; i+1 < len(root.Content); i += 2 {
		key, value := root.Content[i], root.Content[i+1]
		at := fmt.Sprintf("%s, line %d", path, key.Line)
		name, appends := strings.CutSuffix(key.Value, "+")
		setting, ok := known[name]
		switch {
		case !ok:
			return nil, fmt.Errorf("%s: %w", at, unknownKey(name))
		case firstAt[key.Value] != 0:
			return nil, fmt.Errorf("%s: %s is already set on line %d; keep one, and write a list for several values", at, key.Value, firstAt[key.Value])
		case name == "config":
			return nil, fmt.Errorf("%s: a config file cannot name another; put more files in the directory beside it, FILE.d", at)
		case strings.HasPrefix(name, "cluster-reset"):
			return nil, fmt.Errorf("%s: %s would reset the cluster at every start; give it once, as a flag", at, name)
		case appends && !setting.IsList():
			return nil, fmt.Errorf("%s: %s takes one value, so nothing can be appended; remove the +", at, name)
		}
		firstAt[key.Value] = key.Line
		items, err := parseValue(path, setting, value)
		if err != nil {
			return nil, fmt.Errorf("%s: %s %w", at, name, err)
		}
		entries = append(entries, fileEntry{name: name, items: items, appends: appends})
	}
	return entries, nil
}

func unknownKey(name string) error {
	var names []string
	for _, s := range Settings() {
		names = append(names, s.Name)
	}
	if !IsPlausibleKey(name) {
		return errors.New("expected `key: value`, with a flag's name as the key")
	}
	return fmt.Errorf("unknown key %q; did you mean %q?", name, Nearest(strings.TrimLeft(name, "-"), names))
}

func parseValue(path string, s Setting, value *yaml.Node) ([]Item, error) {
	if value.Kind == yaml.AliasNode {
		value = value.Alias
	}
	nodes := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		if nodes = value.Content; !s.IsList() && len(nodes) > 1 {
			return nil, errors.New("takes one value, not a list")
		}
	}
	var items []Item
	for _, n := range nodes {
		text, err := YAMLText(n)
		if err != nil {
			return nil, err
		}
		items = append(items, split(s, text, Source{Origin: FromFile, Where: path, Line: n.Line})...)
	}
	return items, nil
}
