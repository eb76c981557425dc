package deploy

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	yamlnodes "go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"skerry/pkg/config"
)

// object is one object of a file, and the line on which it starts.
type object struct {
	*unstructured.Unstructured
	line int
}

func (o object) String() string {
	return fmt.Sprintf("line %d: %s %s", o.line, o.GetKind(), o.GetName())
}

var separator = regexp.MustCompile(`^(---|\.\.\.)\s*(#.*)?$`)

// parse reads a file's objects as kubectl would. Its errors name the path and the line.
func parse(path string, text []byte) ([]object, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		// A failed download leaves such a file, and must not take the objects with it.
		return nil, fmt.Errorf("%s is empty; to remove the objects that it made, leave a comment in it", path)
	}
	var objects []object
	for _, doc := range split(string(text)) {
		more, err := doc.parse(path)
		if err != nil {
			return nil, config.ExplainPaste(path, text, err)
		}
		objects = append(objects, more...)
	}
	return objects, nil
}

type document struct {
	text string
	// line is that of its first word.
	line int
}

// split leaves out the documents that hold only comments.
func split(text string) []document {
	var docs []document
	var current strings.Builder
	start, number := 0, 0
	finish := func() {
		if start > 0 {
			docs = append(docs, document{current.String(), start})
		}
		current.Reset()
		start = 0
	}
	for line := range strings.Lines(text) {
		number++
		if separator.MatchString(strings.TrimRight(line, "\n")) {
			finish()
			continue
		}
		if strings.HasPrefix(line, "--- ") {
			finish()
			line = line[len("--- "):]
		}
		if words := strings.TrimSpace(line); start == 0 && words != "" && words[0] != '#' && !strings.HasPrefix(line, "%") {
			start = number
		}
		if start > 0 {
			current.WriteString(line)
		}
	}
	finish()
	return docs
}

func (d document) parse(path string) ([]object, error) {
	if objects, isJSON, err := d.parseJSON(path); isJSON {
		return objects, err
	}
	data, err := yaml.YAMLToJSON([]byte(d.text))
	if err != nil {
		// Again, in its place in the file, for the line's number.
		_, err = yaml.YAMLToJSON([]byte(strings.Repeat("\n", d.line-1) + d.text))
		if !strings.Contains(err.Error(), "line ") {
			err = fmt.Errorf("after line %d: %s", d.line, strings.TrimPrefix(err.Error(), "yaml: "))
		}
		return nil, config.InvalidYAML(path, err)
	}
	if err := d.checkIsOne(); err != nil {
		return nil, fmt.Errorf("%s, %w; put a line with --- between two objects", path, err)
	}
	return decode(path, data, d.line)
}

// checkIsOne refuses two objects with no separator. The conversion keeps only one of them, and the
// other would be pruned.
func (d document) checkIsOne() error {
	decoder := yamlnodes.NewDecoder(strings.NewReader(d.text))
	var doc, more yamlnodes.Node
	if decoder.Decode(&doc) != nil || !errors.Is(decoder.Decode(&more), io.EOF) {
		return fmt.Errorf("line %d: more text follows the object that starts here", d.line)
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(doc.Content[0].Content, 2) {
		key := pair[0]
		if seen[key.Value] && doc.Content[0].Kind == yamlnodes.MappingNode {
			return fmt.Errorf("line %d: %s is set for the second time", d.line+key.Line-1, key.Value)
		}
		seen[key.Value] = true
	}
	return nil
}

var onlyComments = regexp.MustCompile(`^(\s|#.*)*$`)

// parseJSON takes several objects in a row, of which YAML would read the first and drop the rest.
func (d document) parseJSON(path string) (objects []object, isJSON bool, _ error) {
	if !strings.HasPrefix(strings.TrimSpace(d.text), "{") {
		return nil, false, nil
	}
	for decoder := json.NewDecoder(strings.NewReader(d.text)); ; {
		line := d.line + strings.Count(d.text[:decoder.InputOffset()], "\n")
		var data json.RawMessage
		if err := decoder.Decode(&data); errors.Is(err, io.EOF) || err != nil && onlyComments.MatchString(d.text[decoder.InputOffset():]) {
			return objects, isJSON, nil
		} else if err != nil {
			return nil, isJSON, fmt.Errorf("%s, after line %d: this is not valid JSON: %w", path, line, err)
		}
		more, err := decode(path, data, line)
		if err != nil {
			return nil, true, err
		}
		objects, isJSON = append(objects, more...), true
	}
}

func decode(path string, data []byte, line int) ([]object, error) {
	o := object{Unstructured: &unstructured.Unstructured{}, line: line}
	if utiljson.Unmarshal(data, &o.Object) != nil {
		return nil, fmt.Errorf("%s, line %d: this is not a Kubernetes object; expected keys such as `kind: ConfigMap`", path, line)
	}
	if o.Object == nil {
		return nil, nil
	}
	if _, hasItems := o.Object["items"]; hasItems && strings.HasSuffix(o.GetKind(), "List") {
		var list struct{ Items []json.RawMessage }
		if json.Unmarshal(data, &list) != nil {
			return nil, fmt.Errorf("%s, line %d: the items of a List must be a list", path, line)
		}
		var objects []object
		for _, item := range list.Items {
			more, err := decode(path, item, line)
			if err != nil {
				return nil, err
			}
			objects = append(objects, more...)
		}
		return objects, nil
	}
	if err := o.check(); err != nil {
		return nil, fmt.Errorf("%s, line %d: %w", path, line, err)
	}
	// What `kubectl get -o yaml` adds would make the object impossible to create.
	for _, field := range []string{"resourceVersion", "uid", "creationTimestamp", "managedFields", "generation"} {
		unstructured.RemoveNestedField(o.Object, "metadata", field)
	}
	return []object{o}, nil
}

func (o object) check() error {
	if _, err := schema.ParseGroupVersion(o.GetAPIVersion()); err != nil || o.GetAPIVersion() == "" || o.GetKind() == "" || o.GetName() == "" {
		return errors.New("the object that starts here needs an apiVersion, a kind and a metadata.name, each as text")
	}
	// The library reads these as absent if they are anything but text, and would then drop them.
	for _, field := range []string{"labels", "annotations"} {
		if value, _, _ := unstructured.NestedFieldNoCopy(o.Object, "metadata", field); value == nil {
			continue
		}
		if _, _, err := unstructured.NestedNullCoercingStringMap(o.Object, "metadata", field); err != nil {
			return fmt.Errorf("the %s of %s %s must all be text; put numbers and true or false in quotes", field, o.GetKind(), o.GetName())
		}
	}
	if value, _, _ := unstructured.NestedFieldNoCopy(o.Object, "metadata", "namespace"); value != nil && value != "" && o.GetNamespace() == "" {
		return fmt.Errorf("the namespace of %s %s must be text; put it in quotes", o.GetKind(), o.GetName())
	}
	return nil
}
