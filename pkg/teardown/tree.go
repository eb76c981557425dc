package teardown

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// RemoveTree deletes path and what is below it, but for the paths to keep. It follows no link and
// enters no mount, not even one at path itself, and returns the mounts that it so left.
func RemoveTree(path string, keep ...string) (mounts []string, err error) {
	table, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, err
	}
	r := remover{mounts: map[string]bool{}}
	for _, m := range table {
		r.mounts[m.Mountpoint] = true
	}
	inTable := func(path string) string { return filepath.Join(resolve(filepath.Dir(path)), filepath.Base(path)) }
	for _, kept := range keep {
		if kept == "" {
			continue
		}
		// The second is the way there, which may lead through a link.
		r.keep = append(r.keep, inTable(kept), strings.Replace(kept, path, inTable(path), 1))
	}
	err = r.remove(inTable(path))
	return r.left, err
}

type remover struct {
	mounts     map[string]bool
	keep, left []string
}

func (r *remover) remove(path string) error {
	switch {
	case slices.Contains(r.keep, path):
		return nil
	case r.mounts[path]:
		r.left = append(r.left, path)
		return nil
	}
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil && info.IsDir() {
		var entries []os.DirEntry
		entries, err = os.ReadDir(path)
		for _, e := range entries {
			err = errors.Join(err, r.remove(filepath.Join(path, e.Name())))
		}
	}
	if err != nil || !info.IsDir() && slices.ContainsFunc(r.keep, func(kept string) bool { return strings.HasPrefix(kept, path+"/") }) {
		return err
	}
	if err := os.Remove(path); !errors.Is(err, unix.ENOTEMPTY) {
		return err
	}
	return nil
}
