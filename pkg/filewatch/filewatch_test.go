package filewatch

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"skerry/tests/fixture"
)

func TestAFileIsDoneOnceItHasStoppedChanging(t *testing.T) {
	d := Dir{Path: filepath.Join(t.TempDir(), "later")}
	write := func(name, text string) {
		fixture.OK(t, os.MkdirAll(filepath.Dir(filepath.Join(d.Path, name)), 0o700))
		fixture.OK(t, os.WriteFile(filepath.Join(d.Path, name), []byte(text), 0o600))
		// As `cp -p` and rsync leave it.
		fixture.OK(t, os.Chtimes(filepath.Join(d.Path, name), time.Time{}, time.Unix(1e9, 0)))
	}
	expect := func(want string) {
		t.Helper()
		listing := fixture.Must(d.Scan())
		var done []string
		for _, f := range listing.Done {
			done = append(done, f.Name)
		}
		if got := fmt.Sprint(done, listing.Changing); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	expect("[] []")
	for _, name := range []string{"sub/a", ".a.swp", "a~", "#a#", ".git/a"} {
		write(name, "half")
	}
	expect("[] [sub/a]")
	write("sub/a", "half and more")
	expect("[] [sub/a]")
	expect("[sub/a] []")
	fixture.OK(t, os.Symlink("sub/a", filepath.Join(d.Path, "link")))
	fixture.OK(t, os.Symlink("nowhere", filepath.Join(d.Path, "broken")))
	d = Dir{Path: d.Path}
	expect("[link sub/a] []")
}
