package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"skerry/pkg/textfile"
)

// DefaultFile is the config file that is read when none is named.
const DefaultFile = "/etc/skerry/config.yaml"

// Origin ranks where a value came from. A higher one wins.
type Origin int

// The origins.
const (
	FromDefault Origin = iota
	FromFile
	FromEnv
	FromFlag
)

// Source is where a value came from.
type Source struct {
	Origin Origin
	// Where is a file's path or a variable's name.
	Where string
	Line  int
}

func (s Source) String() string {
	switch s.Origin {
	case FromFile:
		return fmt.Sprintf("%s:%d", s.Where, s.Line)
	case FromEnv:
		return "$" + s.Where
	case FromFlag:
		return "flag"
	default:
		return "default"
	}
}

// describe names a setting the way that the user wrote it.
func (s Source) describe(name string) string {
	switch s.Origin {
	case FromFile:
		return fmt.Sprintf("%s (%s, line %d)", name, s.Where, s.Line)
	case FromEnv:
		return s.Where
	default:
		return "--" + name
	}
}

// Item is one value of a setting, still as text.
type Item struct {
	Text   string
	Source Source
}

// Flag is one occurrence of a setting on the command line.
type Flag struct{ Name, Value string }

// Input is what a command was started with.
type Input struct {
	Flags  []Flag
	Getenv func(string) string
	// SkipUnreadable is for tools that anyone may run beside a config file that only root can read.
	SkipUnreadable bool
	// Draft, unless it is empty, is read in place of the main config file.
	Draft []byte
}

// Values is every setting after precedence has been applied.
type Values struct {
	items map[string][]Item
	// Files are the config files that were read, in order.
	Files []string
}

// Load merges the config files, the environment and the flags.
func Load(in Input) (Values, error) {
	// A first pass without files finds out which file to read.
	early := Values{items: map[string][]Item{}}
	early.override(in)
	file := early.one("config")

	v := Values{items: map[string][]Item{}}
	err := v.readFiles(file.Text, file.Source.Origin != FromDefault, in.Draft)
	if in.SkipUnreadable && file.Source.Origin == FromDefault && errors.Is(err, fs.ErrPermission) {
		return early, nil
	}
	if err != nil {
		return Values{}, err
	}
	v.override(in)
	return v, nil
}

func (v *Values) readFiles(main string, named bool, draft []byte) error {
	dropIns, err := os.ReadDir(main + ".d")
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		return fmt.Errorf("reading the config directory: %w", err)
	}
	var paths []string
	if _, err := os.Lstat(main); len(draft) > 0 || !errors.Is(err, fs.ErrNotExist) {
		paths = append(paths, main)
	}
	for _, e := range dropIns {
		if ext := strings.ToLower(filepath.Ext(e.Name())); (ext == ".yaml" || ext == ".yml") && !strings.HasPrefix(e.Name(), ".") {
			paths = append(paths, filepath.Join(main+".d", e.Name()))
		}
	}
	if named && len(paths) == 0 {
		return fmt.Errorf("the config file %s does not exist; create it, or correct --config", main)
	}
	for _, path := range paths {
		text, err := textfile.Read(path)
		if path == main && len(draft) > 0 {
			text, err = draft, nil
		}
		if err != nil {
			return fmt.Errorf("reading the config file: %w", err)
		}
		entries, err := parseFile(path, text)
		if err != nil {
			return err
		}
		v.merge(entries)
		v.Files = append(v.Files, path)
	}
	return nil
}

func (v *Values) merge(entries []fileEntry) {
	for _, e := range entries {
		if !e.appends {
			v.items[e.name] = e.items
		}
	}
	for _, e := range entries {
		if e.appends {
			v.items[e.name] = append(v.items[e.name], e.items...)
		}
	}
}

func (v *Values) override(in Input) {
	for _, s := range Known() {
		for _, name := range s.Env() {
			if items := split(s, in.Getenv(name), Source{Origin: FromEnv, Where: name}); len(items) > 0 {
				v.items[s.Name] = items
				break
			}
		}
		for _, f := range in.Flags {
			if f.Name != s.Name {
				continue
			}
			items := split(s, f.Value, Source{Origin: FromFlag})
			if s.IsList() {
				v.items[s.Name] = append(v.items[s.Name], items...)
			} else if len(items) > 0 {
				v.items[s.Name] = items
			}
		}
	}
}

// split turns one written value into items. An empty value gives none.
func split(s Setting, text string, source Source) []Item {
	parts := []string{text}
	if s.Kind == List {
		parts = strings.Split(text, ",")
	}
	var items []Item
	for _, part := range parts {
		if part = strings.TrimSpace(part); part != "" {
			items = append(items, Item{Text: part, Source: source})
		}
	}
	return items
}

// Get returns a setting's values, or its default if it has one.
func (v Values) Get(name string) []Item {
	s, ok := Lookup(name)
	if !ok {
		panic("config: no setting " + name)
	}
	if items := v.items[name]; len(items) > 0 {
		return items
	}
	if s.Kind == Switch && s.Default == "" {
		return []Item{{Text: "false"}}
	}
	return split(s, s.Default, Source{})
}

// IsSet reports whether the user gave the setting.
func (v Values) IsSet(name string) bool { return len(v.items[name]) > 0 }

func (v Values) one(name string) Item {
	if items := v.Get(name); len(items) > 0 {
		return items[0]
	}
	return Item{}
}
