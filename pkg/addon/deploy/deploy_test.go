package deploy

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"skerry/tests/seeded"
)

func TestParseFindsEveryObjectAndItsLine(t *testing.T) {
	const a, b = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}`, "apiVersion: v1\nkind: Secret\nmetadata:\n  name: b\n  labels:\n"
	for text, want := range map[string]string{
		"# only a comment\n":                            "[]",
		"%YAML 1.1\n---\n# c\n" + b + "--- # d\n\n" + a: "[line 4: Secret b line 11: ConfigMap a]",
		"--- " + a + "\n...\n---\nnull\n":               "[line 1: ConfigMap a]",
		a + a:                                           "[line 1: ConfigMap a line 1: ConfigMap a]",
		"{apiVersion: v1, kind: List, items: [" + a + "]}": "[line 1: ConfigMap a]",
		b + "data:\n  text: |\n    ---\n    x\n":           "[line 1: Secret b]",

		a + " # c\n# d\n":          "[line 1: ConfigMap a]",
		b + "    x: a\n    x: b\n": "[line 1: Secret b]",

		b + b:       "line 6: apiVersion is set for the second time",
		a + "}" + a: "this is not valid JSON",
		"{apiVersion: v1, kind: Pod, metadata: {name: p}}\n" + a: "line 1: more text follows",
		" \n":                         "f.yaml is empty",
		b + "---\nx:\n  - a\n y: 1\n": "line 8",
		b + "---\n<html>404</html>":   "f.yaml, line 7: this is not a Kubernetes object",
		b + "---\nkind: Pod\n":        "f.yaml, line 7: the object that starts here needs",
		b + "    version: 1\n":        "f.yaml, line 1: the labels of Secret b must all be text",
		b + "  namespace: 2024\n":     "the namespace of Secret b must be text",
		a + "\n{\"kind\": ":           "f.yaml, after line 1: this is not valid JSON",
		"```yaml\n" + b + "```\n":     "line 1: this is a Markdown code fence",
	} {
		objects, err := parse("f.yaml", []byte(text))
		if got := fmt.Sprint(objects); err == nil && got != want || err != nil && (want[0] == '[' || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q: want %s, got %s, %v", text, want, got, err)
		}
	}
}

// The servers edit, skip, delete and restart in any order, with clocks and copies that disagree.
func TestServersAlwaysComeToRest(t *testing.T) {
	servers := []string{"a", "b", "c"}
	seeded.Check(t, func(t *rapid.T) {
		files := map[string]*file{}
		var current *addon
		step := func(server string, again bool) (acted bool) {
			f := files[server]
			if f == nil {
				if acted = current != nil && current.Spec.Server == server && current.Status.State != orphaned; acted {
					current.Status.State = orphaned
				}
				return acted
			}
			action := decide(*f, current, server, again)
			if action != doApply && action != markSkipped {
				return false
			}
			if current == nil {
				current = newAddon("x")
			}
			current.Spec.Server, current.Status.State = server, skipped
			if action == doApply {
				current.Spec.Checksum, current.Status.State = f.checksum, applied
				if f.modified.After(current.Spec.Modified.Time) {
					current.Spec.Modified = metav1.NewMicroTime(f.modified)
				}
			}
			return true
		}
		for range 10 {
			server := rapid.SampledFrom(servers).Draw(t, "server")
			files[server] = nil
			if rapid.IntRange(0, 4).Draw(t, "kept") > 0 {
				files[server] = &file{
					name: "x", checksum: rapid.SampledFrom([]string{"1", "2", "3"}).Draw(t, "content"),
					modified: time.Unix(rapid.Int64Range(1, 20).Draw(t, "modified"), 0), skip: rapid.IntRange(0, 5).Draw(t, "skip") == 0,
				}
			}
			acts := 0
			for round := range 10 {
				for _, s := range rapid.Permutation(servers).Draw(t, "order") {
					if step(s, round == 0 && s == server) {
						acts++
					}
				}
			}
			if acts > 2*len(servers) {
				t.Fatalf("the servers acted %d times on one change", acts)
			}
			if f := files[server]; f != nil && !f.skip && f.modified.After(current.Spec.Modified.Time) && f.checksum != current.Spec.Checksum {
				t.Fatalf("the newest copy, on %s, does not count: %+v", server, current.Spec)
			}
		}
	})
}

func TestAStaleCopyDoesNotReplaceAFileThatIsGone(t *testing.T) {
	a := &addon{Spec: addonSpec{Server: "a", Checksum: "2", Modified: metav1.NewMicroTime(time.Unix(20, 0))}, Status: addonStatus{State: orphaned}}
	for f, want := range map[file]action{
		{checksum: "1", modified: time.Unix(10, 0)}: yield,
		{checksum: "2", modified: time.Unix(10, 0)}: doApply,
		{checksum: "3", modified: time.Unix(30, 0)}: doApply,
	} {
		if got := decide(f, a, "b", true); got != want {
			t.Errorf("%+v: got %d, want %d", f, got, want)
		}
	}
}
