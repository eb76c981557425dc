package service

import (
	"bytes"
	"cmp"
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

// file is one that an installation writes.
type file struct {
	path string
	data []byte
	mode fs.FileMode
}

func (f file) differs() bool {
	old, err := os.ReadFile(f.path)
	return err != nil || !bytes.Equal(old, f.data)
}

func (f file) write() error { return datadir.WriteFile(f.path, f.data, f.mode) }

// tokenSettings are kept in files of their own, which their twins name.
func tokenSettings() []string { return []string{"token", "agent-token"} }

func tokenFile(setting string) string { return filepath.Join(ConfigDir, setting) }

// Current returns the settings that the service reads, whatever this process's environment says.
func Current() (config.Values, error) { return config.Load(config.Input{Getenv: noEnv}) }

func noEnv(string) string { return "" }

// mergeSettings returns the files that would hold the changes, and the settings as they would then be.
func mergeSettings(given []config.Change) ([]file, config.Values, error) {
	var files []file
	var changes []config.Change
	in := config.Input{Getenv: noEnv}
	for _, c := range given {
		switch name, isFile := strings.CutSuffix(c.Name, "-file"); {
		case c.Name == "config" || strings.HasPrefix(c.Name, "cluster-reset"):
			return nil, config.Values{}, fmt.Errorf("a service cannot have --%s: it reads %s, at every start; leave it out", c.Name, config.DefaultFile)
		case !slices.Contains(tokenSettings(), name) || len(c.Values) == 0:
			changes = append(changes, c)
		case isFile:
			changes = append(changes, c, config.Change{Name: name})
		default:
			files = append(files, file{tokenFile(name), []byte(c.Values[0] + "\n"), 0o600})
			changes = append(changes, config.Change{Name: name}, config.Change{Name: name + "-file", Values: []string{tokenFile(name)}})
			// The file is not there yet, and a flag outranks it.
			in.Flags = append(in.Flags, config.Flag{Name: name, Value: c.Values[0]})
		}
	}

	old, err := textfile.Read(config.DefaultFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, config.Values{}, err
	}
	if in.Draft, err = config.Edit(config.DefaultFile, old, changes); err != nil {
		return nil, config.Values{}, err
	}
	if !bytes.Equal(old, in.Draft) {
		target, _ := filepath.EvalSymlinks(config.DefaultFile)
		main := file{cmp.Or(target, config.DefaultFile), in.Draft, 0o600}
		if info, err := os.Stat(main.path); err == nil {
			main.mode = info.Mode().Perm()
		}
		files = append(files, main)
	}
	values, err := config.Load(in)
	if err != nil {
		return nil, config.Values{}, err
	}
	return files, values, checkInForce(values, changes)
}

// checkInForce refuses a change that a file in config.yaml.d would undo.
func checkInForce(values config.Values, changes []config.Change) error {
	for _, c := range changes {
		if _, own := config.Lookup(c.Name); !own {
			continue
		}
		items := values.Get(c.Name)
		for _, value := range c.Values {
			if len(items) > 0 && !slices.ContainsFunc(items, func(i config.Item) bool { return i.Text == value }) {
				return fmt.Errorf("%s is also set in %s, which would win; change or remove it there", c.Name, items[0].Source)
			}
		}
	}
	return nil
}
