// Package filewatch lists the files that users put into a directory, and tells those that are
// still being written from those that are done.
//
// It polls. A directory that is replaced, a symbolic link and a network file system all defeat
// inotify, and reading a few entries each second costs nothing that can be measured.
package filewatch

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Every is how often to call Scan, and how long a file must have been left alone to count as done.
const Every = time.Second

// File is one state of a file. Two are equal if it did not change between them.
type File struct {
	// Name is relative to the directory.
	Name     string
	Size     int64
	Modified time.Time
}

// Dir is a directory that is being watched.
type Dir struct {
	Path string

	last map[string]File
}

// Listing is the files under a directory, in order. Hidden files and editors' backups are left out.
type Listing struct {
	Done []File
	// Changing are the names of those that may be half written.
	Changing []string
}

// Scan lists the directory, which need not exist.
func (d *Dir) Scan() (Listing, error) {
	var listing Listing
	seen := map[string]File{}
	err := fs.WalkDir(os.DirFS(d.Path), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist) || err == nil && name == ".":
			return nil
		case err != nil:
			return err
		case isHidden(entry.Name()) && entry.IsDir():
			return fs.SkipDir
		case isHidden(entry.Name()):
			return nil
		}
		if info, err := os.Stat(filepath.Join(d.Path, name)); err == nil && info.Mode().IsRegular() {
			f := File{Name: name, Size: info.Size(), Modified: info.ModTime()}
			// At the first scan, a file that has lain there for a while needs no second look.
			if seen[name] = f; d.last[name] == f || d.last == nil && time.Since(f.Modified).Abs() > Every {
				listing.Done = append(listing.Done, f)
			} else {
				listing.Changing = append(listing.Changing, name)
			}
		}
		return nil
	})
	if err != nil {
		return Listing{}, err
	}
	d.last = seen
	return listing, nil
}

func isHidden(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "#") || strings.HasSuffix(name, "~")
}
