package config_test

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"skerry/pkg/config"
	"skerry/tests/seeded"
)

func TestAnEditedValueReadsBackAsTyped(t *testing.T) {
	path := t.TempDir() + "/config.yaml"
	value := rapid.OneOf(rapid.StringMatching(`[ -~“é]{1,12}`), rapid.SampledFrom([]string{"null", "~", "0640", "no", "a: b", "a:", "- a", "#a", "*a", "a\nb"})).
		Filter(func(s string) bool { return s == strings.TrimSpace(s) })
	seeded.Check(t, func(t *rapid.T) {
		old := rapid.SampledFrom([]string{"", "# mine", "# mine\n---\n", "# mine\ndebug: true\nnode-name: old # why\nkubelet-arg+: [a]\n", "---\n---\n# mine\n{debug: true}"}).Draw(t, "old")
		changes := []config.Change{{Name: "node-name", Values: []string{value.Draw(t, "name")}}, {Name: "kubelet-arg", Values: rapid.SliceOfN(value, 0, 3).Draw(t, "args")}}
		text, err := config.Edit(path, []byte(old), changes)
		if err != nil {
			t.Fatal(err)
		}
		values, err := config.Load(config.Input{Flags: []config.Flag{{Name: "config", Value: path}}, Getenv: func(string) string { return "" }, Draft: text})
		if err != nil || !values.Has(changes[0]) || !values.Has(changes[1]) {
			t.Fatalf("%q was written as\n%s\n%v", changes, text, err)
		}
		for _, kept := range []string{"# mine", "# why", "debug: true"} {
			if strings.Contains(old, kept) && !strings.Contains(string(text), kept) {
				t.Fatalf("%q is gone from\n%s", kept, text)
			}
		}
		if again, err := config.Edit(path, text, changes); err != nil || string(again) != string(text) {
			t.Fatalf("a second edit made\n%s\nof\n%s", again, text)
		}
	})
}
