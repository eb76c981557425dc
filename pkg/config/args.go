package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Arg is one flag of an upstream component.
type Arg struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// Args is a component's flags, in order.
type Args []Arg

var argKey = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)

func parseArg(s string) (Arg, error) {
	key, value, found := strings.Cut(strings.TrimLeft(s, "-"), "=")
	// Kubernetes reads an underscore as a hyphen, which must not get a flag past ArgPolicy.
	key = strings.ReplaceAll(key, "_", "-")
	if !argKey.MatchString(key) {
		return Arg{}, errors.New("write it as key=value, such as v=2")
	}
	if !found {
		value = "true"
	}
	return Arg{Key: key, Value: value}, nil
}

// Has reports whether the flag is among the args.
func (a Args) Has(key string) bool {
	return slices.ContainsFunc(a, func(arg Arg) bool { return arg.Key == key })
}

// Values lists what the flag was set to, in order.
func (a Args) Values(key string) []string {
	var values []string
	for _, arg := range a {
		if arg.Key == key {
			values = append(values, arg.Value)
		}
	}
	return values
}

// Last returns the value that counts for the flag, or fallback if it is not among the args.
func (a Args) Last(key, fallback string) string {
	values := append([]string{fallback}, a.Values(key)...)
	return values[len(values)-1]
}

// ArgPolicy is what skerry passes to a component, and how much of it the user may change.
type ArgPolicy struct {
	// Setting is the flag through which the user's args come.
	Setting string
	// Owned args are skerry's alone.
	Owned Args
	// Forbidden flags would undo owned ones. An entry that ends in "-" covers all flags that start with it.
	Forbidden []string
	// Defaults give way to the user's arg of the same name.
	Defaults Args
	// Always is kept beside the user's values, for flags that are lists.
	Always Args
}

// Merge returns the component's args, or refuses one of the user's by name.
func (p ArgPolicy) Merge(user Args) (Args, error) {
	for _, arg := range user {
		forbidden := slices.ContainsFunc(p.Forbidden, func(f string) bool {
			return f == arg.Key || strings.HasSuffix(f, "-") && strings.HasPrefix(arg.Key, f)
		})
		if forbidden || p.Owned.Has(arg.Key) {
			return nil, fmt.Errorf("--%s: %s is managed by skerry and cannot be set; remove it, and see --help for skerry's own setting", p.Setting, arg.Key)
		}
	}
	defaults := slices.DeleteFunc(slices.Clone(p.Defaults), func(d Arg) bool { return user.Has(d.Key) })
	return slices.Concat(p.Owned, defaults, p.Always, user), nil
}

// Apply merges the args and sets each on a flag set. known lists that set's flags.
func (p ArgPolicy) Apply(user Args, known []string, set func(key, value string) error) error {
	args, err := p.Merge(user)
	if err != nil {
		return err
	}
	for _, arg := range args {
		if !slices.Contains(known, arg.Key) {
			return fmt.Errorf("--%s: there is no flag %q; did you mean %q?", p.Setting, arg.Key, Nearest(arg.Key, known))
		}
		if err := set(arg.Key, arg.Value); err != nil {
			return fmt.Errorf("--%s: the value of %s is not valid: %w", p.Setting, arg.Key, err)
		}
	}
	return nil
}

// Pairs makes args of keys and values that alternate.
func Pairs(keysAndValues ...string) Args {
	var args Args
	for pair := range slices.Chunk(keysAndValues, 2) {
		args = append(args, Arg{Key: pair[0], Value: pair[1]})
	}
	return args
}
