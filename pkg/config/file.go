package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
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
	if err == nil {
		return entries, nil
	}
	// What a copy from a web page brings along is invisible, or baffles YAML.
	for i, line := range strings.Split(string(text), "\n") {
		switch {
		case strings.HasPrefix(line, "```"):
			return nil, fmt.Errorf("%s, line %d: this is a Markdown code fence; remove the line", path, i+1)
		case strayNoBreakSpace.MatchString(line):
			return nil, fmt.Errorf("%s, line %d: there is a no-break space where YAML needs a plain one; type the line's spaces again", path, i+1)
		}
	}
	return nil, err
}

var strayNoBreakSpace = regexp.MustCompile(`^ *([\w+-]+:|-)?\x{a0}`)

func parseEntries(path string, text []byte) ([]fileEntry, error) {
	root, err := parseDocument(path, text)
	if err != nil || root == nil {
		return nil, err
	}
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

// parseDocument returns the file's one document, or nil if it holds only comments.
func parseDocument(path string, text []byte) (*yaml.Node, error) {
	var root *yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var doc yaml.Node
		err := decoder.Decode(&doc)
		switch {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil && strings.Contains(err.Error(), "anchor"):
			// The library's message would quote the value, which may be a token.
			return nil, fmt.Errorf("%s: a value starts with *, which YAML reads as a reference; put it in quotes", path)
		case err != nil:
			return nil, fmt.Errorf("%s is not valid YAML: %s; indent with spaces, and quote values that hold punctuation", path, strings.TrimPrefix(err.Error(), "yaml: "))
		case len(doc.Content) == 0 || isNull(doc.Content[0]):
			continue
		case root != nil:
			return nil, fmt.Errorf("%s, line %d: a second YAML document begins; remove the --- between them", path, doc.Content[0].Line)
		}
		root = doc.Content[0]
	}
}

var plausibleKey = regexp.MustCompile(`^[\pL\pN\pZ_.-]{1,48}$`)

func unknownKey(name string) error {
	var names []string
	for _, s := range Settings() {
		names = append(names, s.Name)
	}
	if !plausibleKey.MatchString(name) {
		// It is more likely a value that lost its key, and may be a token.
		return errors.New("expected `key: value`, with a flag's name as the key")
	}
	return fmt.Errorf("unknown key %q; did you mean %q?", name, Nearest(strings.TrimLeft(name, "-"), names))
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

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
		if n.Kind == yaml.AliasNode {
			n = n.Alias
		}
		switch {
		case n.Kind != yaml.ScalarNode:
			return nil, errors.New("takes plain values, not nested keys or lists; put a value that holds `: ` or brackets in quotes")
		case !strings.HasPrefix(n.ShortTag(), "!!") || n.Anchor != "" && isNull(n):
			return nil, errors.New("has a value that starts with ! or &, which YAML does not read as text; put it in quotes")
		case n.Style == 0 && strings.IndexAny(n.Value, "“”‘’„") == 0:
			return nil, errors.New(`has a value in typographic quotes; use straight ones (")`)
		case isNull(n):
			continue
		}
		items = append(items, split(s, n.Value, Source{Origin: FromFile, Where: path, Line: n.Line})...)
	}
	return items, nil
}
