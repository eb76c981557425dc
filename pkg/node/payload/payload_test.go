package payload

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"skerry/tests/fixture"
)

func packed(t *testing.T, program string) (Payload, string) {
	t.Helper()
	from, to := t.TempDir(), t.TempDir()
	fixture.OK(t, os.WriteFile(filepath.Join(from, "tool"), []byte(program), 0o755))
	fixture.OK(t, Pack(from, to))
	return fixture.Must(Open(os.DirFS(to))), to
}

func TestInstallMendsDamageAndKeepsItsPathThroughAnUpgrade(t *testing.T) {
	bin := t.TempDir()
	link := filepath.Join(bin, "current")
	tool := filepath.Join(link, "tool")
	fixture.OK(t, os.Mkdir(filepath.Join(bin, "the user's"), 0o700))
	for _, version := range []string{"one", "two"} {
		p, _ := packed(t, version)
		for _, damage := range []func() error{
			func() error { return nil },
			func() error { return os.WriteFile(tool, []byte("rot"), 0o755) },
			func() error { return os.Chmod(tool, 0o644) },
			func() error { return os.Remove(tool) },
		} {
			fixture.OK(t, damage())
			fixture.OK(t, p.Install(link))
			if got := string(fixture.Must(os.ReadFile(tool))); got != version || fixture.Must(os.Stat(tool)).Mode().Perm() != 0o755 {
				t.Fatalf("the tool is %q, want %q and executable", got, version)
			}
		}
		if entries := fixture.Must(os.ReadDir(bin)); len(entries) != 3 {
			t.Errorf("bin holds %v", entries)
		}
	}
}

func TestADamagedPayloadReplacesNothing(t *testing.T) {
	link := filepath.Join(t.TempDir(), "current")
	good, _ := packed(t, "one")
	fixture.OK(t, good.Install(link))
	bad, files := packed(t, "two")
	_, other := packed(t, "three")
	fixture.OK(t, os.Rename(filepath.Join(other, "tool"+Suffix), filepath.Join(files, "tool"+Suffix)))
	if err := bad.Install(link); err == nil || !strings.Contains(err.Error(), "tool inside this binary is damaged") {
		t.Errorf("got %v", err)
	}
	if got := string(fixture.Must(os.ReadFile(filepath.Join(link, "tool")))); got != "one" {
		t.Errorf("the tool is now %q", got)
	}
}
