package deploy

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"skerry/manifests"
	"skerry/pkg/config"
	"skerry/pkg/filewatch"
	"skerry/pkg/textfile"
)

const (
	// builtinPrefix starts the name of each built-in Addon, so that a user's coredns.yaml is its own.
	builtinPrefix = "skerry-"
	skipSuffix    = ".skip"
	maxSize       = 32 << 20
)

// file is one manifest. Two are equal if it did not change between them.
type file struct {
	name, path string
	checksum   string
	modified   time.Time
	skip       bool
	// changing says that it is being written, and is to be left alone.
	changing bool
	// twin is another file with the same name. Neither is applied, since each would prune the other's objects.
	twin string
}

// source is a set of manifests.
type source interface {
	// files is called often.
	files() ([]file, error)
	read(file) ([]byte, error)
	// owns reports whether an Addon of this name would be one of the source's.
	owns(name string) bool
}

func checksum(text []byte) string { return fmt.Sprintf("%x", sha256.Sum256(text)) }

// embedded is the manifests in the binary.
type embedded struct{ settings config.ClusterWide }

func (embedded) owns(name string) bool { return strings.HasPrefix(name, builtinPrefix) }

func (e embedded) files() ([]file, error) {
	names, err := fs.Glob(manifests.Files, "*.yaml")
	var files []file
	for _, name := range names {
		f := file{name: builtinPrefix + strings.TrimSuffix(name, ".yaml"), path: "builtin:" + name}
		text, err := e.read(f)
		if err != nil {
			return nil, err
		}
		f.checksum = checksum(text)
		files = append(files, f)
	}
	return files, err
}

func (e embedded) read(f file) ([]byte, error) {
	text, err := manifests.Files.ReadFile(strings.TrimPrefix(f.path, "builtin:"))
	return []byte(strings.ReplaceAll(string(text), "$CLUSTER_DNS", e.settings.ClusterDNS.String())), err
}

// directory is the user's manifests on this server.
type directory struct {
	dir filewatch.Dir
	log *logrus.Entry
	// known has each file as it was last read, so that one that has not changed is not read again.
	known map[filewatch.File]file
}

func (*directory) owns(name string) bool { return !strings.HasPrefix(name, builtinPrefix) }

var manifestName = regexp.MustCompile(`(?i)\.(yaml|yml|json)$`)

func (d *directory) files() ([]file, error) {
	listing, err := d.dir.Scan()
	if err != nil {
		return nil, err
	}
	present := slices.Clone(listing.Changing)
	for _, f := range listing.Done {
		present = append(present, f.Name)
	}
	var files []file
	known := map[filewatch.File]file{}
	for _, found := range slices.DeleteFunc(listing.Done, func(f filewatch.File) bool { return !manifestName.MatchString(f.Name) }) {
		f, seen := d.known[found]
		if !seen {
			f = d.describe(found)
		}
		known[found] = f
		f.skip = slices.Contains(present, found.Name+skipSuffix)
		switch at, err := indexOf(files, f.name), d.checkName(f); {
		case at >= 0:
			files[at].twin, files[at].checksum, files[at].skip = f.path, checksum(nil), files[at].skip && f.skip
		case err == nil:
			files = append(files, f)
		case !seen:
			d.log.Errorf("Ignoring %s: %v; rename it", f.path, err)
		}
	}
	for _, changing := range listing.Changing {
		if name, err := config.AddonName(changing); err == nil && manifestName.MatchString(changing) {
			files = append(slices.DeleteFunc(files, func(f file) bool { return f.name == name }), file{name: name, path: filepath.Join(d.dir.Path, changing), changing: true})
		}
	}
	d.known = known
	return files, nil
}

func (d *directory) describe(found filewatch.File) file {
	// A file from the future would outrank every later edit on another server.
	f := file{path: filepath.Join(d.dir.Path, found.Name), modified: found.Modified.Truncate(time.Microsecond)}
	if now := time.Now().Truncate(time.Microsecond); f.modified.After(now) {
		f.modified = now
	}
	f.name, _ = config.AddonName(found.Name) // checkName refuses an empty one
	text, _ := d.read(f)                     // the error comes again when the file is applied
	f.checksum = checksum(text)
	return f
}

func indexOf(files []file, name string) int {
	return slices.IndexFunc(files, func(f file) bool { return f.name == name })
}

func (d *directory) checkName(f file) error {
	switch {
	case f.name == "":
		return errors.New("its name needs from 1 to 200 ASCII letters or digits")
	case !d.owns(f.name):
		return fmt.Errorf("names that start with %s are for the built-in manifests", builtinPrefix)
	}
	return nil
}

func (*directory) read(f file) ([]byte, error) {
	if f.twin != "" {
		return nil, fmt.Errorf("%s and %s both have the Addon name %s; rename or remove one", f.path, f.twin, f.name)
	}
	if info, err := os.Stat(f.path); err == nil && info.Size() > maxSize {
		return nil, fmt.Errorf("%s is larger than the limit of 32 MiB; split it", f.path)
	}
	raw, err := os.ReadFile(f.path)
	if err != nil {
		return nil, err
	}
	text, err := textfile.Decode(raw)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, err)
	}
	return text, nil
}
