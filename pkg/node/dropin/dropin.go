// Package dropin makes clean, checked copies of the files with which users add to a component's
// configuration. The component reads the copies, so a mistake is found by its file's name, and an
// edit changes nothing until skerry starts again.
package dropin

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"skerry/pkg/config"
	"skerry/pkg/datadir"
	"skerry/pkg/textfile"
)

// List returns the paths of the files in dir that have one of the extensions, in order.
func List(dir string, extensions ...string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var paths []string
	for _, e := range entries {
		if slices.Contains(extensions, strings.ToLower(filepath.Ext(e.Name()))) && !strings.HasPrefix(e.Name(), ".") {
			paths = append(paths, filepath.Join(dir, e.Name()))
		}
	}
	return paths, nil
}

// Read returns the files as clean leaves them. It may return nothing for a file that sets nothing.
func Read(paths []string, clean func([]byte) ([]byte, error)) ([][]byte, error) {
	var texts [][]byte
	for _, path := range paths {
		text, err := textfile.Read(path)
		if err != nil {
			return nil, err
		}
		cleaned, err := clean(text)
		if err != nil {
			return nil, config.ExplainPaste(path, text, fmt.Errorf("%s: %w; correct the file, or move it away", path, err))
		}
		if len(cleaned) > 0 {
			texts = append(texts, cleaned)
		}
	}
	return texts, nil
}

// Write makes the texts the only files in dir, named so that they keep their order.
func Write(dir, extension string, texts [][]byte) error {
	if err := errors.Join(datadir.Remove(dir), datadir.MkdirAll(dir)); err != nil {
		return err
	}
	for i, text := range texts {
		if err := datadir.WriteFile(filepath.Join(dir, fmt.Sprintf("%04d%s", i, extension)), text, 0o600); err != nil {
			return err
		}
	}
	return nil
}
