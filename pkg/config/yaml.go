package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// What all the YAML files that people write for skerry have in common. No error quotes a value,
// which may be a secret.

// ParseYAML returns a file's one document, or nil if it holds only comments.
func ParseYAML(path string, text []byte) (*yaml.Node, error) {
	root, err := parseDocument(path, text)
	if err != nil {
		return nil, ExplainPaste(path, text, err)
	}
	return root, nil
}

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
			return nil, fmt.Errorf("%s: a value starts with *, which YAML reads as a reference; put it in quotes", path)
		case err != nil:
			return nil, InvalidYAML(path, err)
		case len(doc.Content) == 0 || isNull(doc.Content[0]):
			continue
		case root != nil:
			return nil, fmt.Errorf("%s, line %d: a second YAML document begins; remove the --- between them", path, doc.Content[0].Line)
		}
		root = doc.Content[0]
	}
}

// InvalidYAML words the library's error for the user.
func InvalidYAML(path string, err error) error {
	return fmt.Errorf("%s is not valid YAML: %s; indent with spaces, and quote values that hold punctuation", path, strings.TrimPrefix(err.Error(), "yaml: "))
}

var strayNoBreakSpace = regexp.MustCompile(`^ *([\w+-]+:|-)?\x{a0}`)

// ExplainPaste returns a file's error, or a better one if the file shows signs of a copy from a web
// page. What that brings along is invisible, or baffles YAML.
func ExplainPaste(path string, text []byte, err error) error {
	for i, line := range strings.Split(string(text), "\n") {
		switch {
		case strings.HasPrefix(line, "```"):
			return fmt.Errorf("%s, line %d: this is a Markdown code fence; remove the line", path, i+1)
		case strayNoBreakSpace.MatchString(line):
			return fmt.Errorf("%s, line %d: there is a no-break space where YAML needs a plain one; type the line's spaces again", path, i+1)
		}
	}
	return err
}

var plausibleKey = regexp.MustCompile(`^[\pL\pN\pZ_.-]+$`)

// IsPlausibleKey reports whether an unknown key may be quoted. Anything else is more likely a
// value that lost its key.
func IsPlausibleKey(name string) bool {
	return utf8.RuneCountInString(name) <= 48 && plausibleKey.MatchString(name)
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// YAMLText returns a plain value as it was written. Its errors are to follow the key's name.
func YAMLText(n *yaml.Node) (string, error) {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	switch {
	case n.Kind != yaml.ScalarNode:
		return "", errors.New("takes plain values, not nested keys or lists; put a value that holds `: ` or brackets in quotes")
	case !strings.HasPrefix(n.ShortTag(), "!!") || n.Anchor != "" && isNull(n):
		return "", errors.New("has a value that starts with ! or &, which YAML does not read as text; put it in quotes")
	case n.Style == 0 && strings.IndexAny(n.Value, "“”‘’„") == 0:
		return "", errors.New(`has a value in typographic quotes; use straight ones (")`)
	case isNull(n):
		return "", nil
	}
	return n.Value, nil
}
