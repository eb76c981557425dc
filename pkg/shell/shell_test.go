package shell_test

import (
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"skerry/pkg/shell"
	"skerry/tests/seeded"
)

func TestAShellReadsEachWordAsItIs(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		words := rapid.SliceOfN(rapid.StringMatching("[a$'\"\\\\ \n*~#%;{}é]{0,6}"), 1, 4).Draw(t, "words")
		out, err := exec.Command("sh", "-c", "printf '%s/' "+shell.Join(words...)).Output()
		if want := strings.Join(words, "/") + "/"; err != nil || string(out) != want {
			t.Fatalf("got %q, want %q: %v", out, want, err)
		}
	})
}
