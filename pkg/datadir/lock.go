package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// ErrLocked means that another process holds the directory.
var ErrLocked = errors.New("in use by another skerry")

// Lock is exclusive use of a directory. The kernel drops it when the process ends.
type Lock struct {
	dir    *os.File
	unmake func()
}

// LockDir takes the directory at path, creating it if need be. The lock is on the directory
// itself, so there is no lock file to leave behind or to delete by mistake.
func LockDir(path string) (*Lock, error) {
	unmake, err := Provisional(path)
	if err != nil {
		return nil, err
	}
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = dir.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, ErrLocked
		}
		return nil, err
	}
	return &Lock{dir: dir, unmake: unmake}, nil
}

// Lock takes the data directory for a server, an agent, a restore or a reset.
func (d Dir) Lock() (*Lock, error) {
	l, err := LockDir(string(d))
	switch {
	case errors.Is(err, ErrLocked):
		return nil, fmt.Errorf("the data directory %s is %w; stop that one first, or choose another --data-dir", d, err)
	case err != nil:
		return nil, fmt.Errorf("cannot use %s as the data directory: %w; fix that, or choose another --data-dir", d, err)
	}
	return l, nil
}

// IsInUse reports whether a skerry has the directory. It does not take it, even for a moment.
func (d Dir) IsInUse() bool { return d.Holder() != 0 }

// Holder returns the ID of the process that has the directory, or 0.
func (d Dir) Holder() int {
	var stat unix.Stat_t
	locks, err := os.ReadFile("/proc/locks")
	if err != nil || unix.Stat(string(d), &stat) != nil {
		return 0
	}
	// The device is left out: on btrfs and overlayfs, stat does not give the one that is listed.
	for _, m := range regexp.MustCompile(fmt.Sprintf(`(?m)FLOCK .* (\d+) \w+:\w+:%d `, stat.Ino)).FindAllSubmatch(locks, -1) {
		// So the number may be that of a file elsewhere, which only the holder's own files tell.
		open, _ := filepath.Glob(fmt.Sprintf("/proc/%s/fd/*", m[1]))
		isDir := func(path string) bool {
			var other unix.Stat_t
			return unix.Stat(path, &other) == nil && other.Dev == stat.Dev && other.Ino == stat.Ino
		}
		if pid, _ := strconv.Atoi(string(m[1])); len(open) == 0 && os.Geteuid() != 0 || slices.ContainsFunc(open, isDir) {
			return pid
		}
	}
	return 0
}

// Release gives the directory up. One that was made for the lock and is still empty is removed,
// so that a refused command leaves no trace.
func (l *Lock) Release() {
	l.unmake()
	_ = l.dir.Close()
}

// Provisional makes a directory and its parents. The function that it returns removes those
// that it made, if they are still empty.
func Provisional(path string) (unmake func(), err error) {
	var made []string
	for p := path; !Exists(p) && p != filepath.Dir(p); p = filepath.Dir(p) {
		made = append(made, p)
	}
	return func() {
		for _, p := range made {
			_ = unix.Rmdir(p)
		}
	}, MkdirAll(path)
}
