package datadir

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
)

// NeedSpace refuses unless the file system of the existing path has this many bytes free.
func NeedSpace(path string, bytes int64) error {
	var fs unix.Statfs_t
	if err := unix.Statfs(path, &fs); err != nil {
		return fmt.Errorf("measuring the free space of %s: %w", path, err)
	}
	if free := fs.Bavail * uint64(fs.Bsize); free < uint64(bytes) {
		return fmt.Errorf("the disk of %s has %s free and %s is needed; make room there", path, humanize.IBytes(free), humanize.IBytes(uint64(bytes)))
	}
	return nil
}

// IsMountPoint reports whether path is a directory on another file system than its parent.
func IsMountPoint(path, parent string) bool {
	var a, b unix.Stat_t
	return unix.Lstat(path, &a) == nil && unix.Stat(parent, &b) == nil && a.Dev != b.Dev
}
