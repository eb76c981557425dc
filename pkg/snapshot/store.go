// Package snapshot saves, lists, verifies and restores snapshots of the built-in etcd.
package snapshot

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"skerry/pkg/datadir"
	"skerry/pkg/etcd"
)

// MaxSize is the limit on an unpacked snapshot.
const MaxSize = 16 << 30

// ErrExternal answers every snapshot command on a cluster whose etcd is not skerry's.
var ErrExternal = errors.New("this cluster uses an external datastore, and skerry doesn't manage that datastore; back it up and restore it with etcd's own tools")

// Info describes a stored snapshot.
type Info struct {
	Name      string    `json:"name"`
	Location  string    `json:"location"`
	Size      int64     `json:"size"`
	CreatedAt time.Time `json:"createdAt"`
	// Revision is 0 when the file cannot be read.
	Revision int64 `json:"revision"`
}

// Store is a directory of snapshots. Files there with other names are left alone.
type Store struct{ Dir string }

var fileName = regexp.MustCompile(`^[^.].*-.+-([0-9]{10})(\.zip)?$`)

// timeInName returns when a snapshot was taken, if its name is one of ours.
func timeInName(name string) (time.Time, bool) {
	m := fileName.FindStringSubmatch(name)
	if m == nil {
		return time.Time{}, false
	}
	seconds, _ := strconv.ParseInt(m[1], 10, 64)
	return time.Unix(seconds, 0).UTC(), true
}

// List returns the snapshots, oldest first.
func (s Store) List() ([]Info, error) {
	entries, err := os.ReadDir(s.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("listing snapshots: %w", err)
	}
	list := []Info{}
	for _, e := range entries {
		if info, ok := s.describe(e.Name()); ok {
			list = append(list, info)
		}
	}
	slices.SortFunc(list, func(a, b Info) int { return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.Name, b.Name)) })
	return list, nil
}

func (s Store) describe(name string) (Info, bool) {
	path := filepath.Join(s.Dir, name)
	created, ours := timeInName(name)
	stat, err := os.Stat(path)
	if !ours || err != nil || !stat.Mode().IsRegular() {
		return Info{}, false
	}
	info := Info{Name: name, Location: (&url.URL{Scheme: "file", Path: path}).String(), Size: stat.Size(), CreatedAt: created}
	if strings.HasSuffix(name, zipSuffix) {
		info.Revision = revisionOfZip(path)
	} else {
		info.Revision, _ = etcd.ReadRevision(path)
	}
	return info, true
}

// Find returns the path of a snapshot that is given by name, by path or by its file:// location.
func (s Store) Find(ref string) (string, error) {
	candidates := []string{ref}
	if u, err := url.Parse(ref); err == nil && u.Scheme == "file" {
		candidates = []string{u.Path}
	} else if strings.HasPrefix(ref, "s3://") {
		return "", errors.New("skerry does not read S3; download the snapshot and give its path")
	} else if filepath.Base(ref) == ref {
		candidates = []string{filepath.Join(s.Dir, ref), ref}
	}
	for _, path := range candidates {
		if stat, err := os.Stat(path); err == nil && stat.Mode().IsRegular() {
			return filepath.Abs(path)
		} else if errors.Is(err, fs.ErrPermission) {
			return "", err
		}
	}
	return "", fmt.Errorf("there is no snapshot file %q, as a path or in %s; `skerry etcd-snapshot list` shows the names", ref, s.Dir)
}

// FindOwn is Find for a file that is about to be deleted, and must therefore be a snapshot of ours.
func (s Store) FindOwn(ref string) (string, error) {
	path, err := s.Find(ref)
	if _, ours := timeInName(filepath.Base(path)); err == nil && !ours {
		return "", fmt.Errorf("%s is not named like a snapshot, so skerry will not delete it", path)
	}
	return path, err
}

// Delete removes a snapshot that FindOwn has found.
func Delete(path string) error { return datadir.Remove(path) }
