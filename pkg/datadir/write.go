package datadir

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// WriteFile replaces the file at path in one step and syncs it, making private parent directories
// as needed. A file that already holds data is left alone but for its mode, which spares flash
// and lets a server restart on a full disk.
func WriteFile(path string, data []byte, mode fs.FileMode) error {
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, data) {
		return SetMode(path, mode)
	}
	dir := filepath.Dir(path)
	if err := MkdirAll(dir); err != nil {
		return err
	}
	if err := replace(path, data, mode); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return Sync(dir)
}

func replace(path string, data []byte, mode fs.FileMode) error {
	// renameio.WriteFile would keep the old file's mode, however loose.
	f, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(mode))
	if err != nil {
		return err
	}
	defer func() { _ = f.Cleanup() }()
	if _, err := f.Write(data); err != nil {
		return err
	}
	return f.CloseAtomicallyReplace()
}

// SetMode gives path exactly this mode, and writes nothing if it has it.
func SetMode(path string, mode fs.FileMode) error {
	info, err := os.Stat(path)
	if err != nil || info.Mode().Perm() == mode {
		return err
	}
	return os.Chmod(path, mode)
}

// MkdirAll makes a directory and its missing parents, durably and for their owner alone.
func MkdirAll(path string) error {
	if Exists(path) {
		return nil
	}
	parent := filepath.Dir(path)
	if err := MkdirAll(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return Sync(parent)
}

// Move renames from to to, durably. A missing source is no error, so a move can be repeated.
func Move(from, to string) error {
	if !Exists(from) {
		return nil
	}
	if err := MkdirAll(filepath.Dir(to)); err != nil {
		return err
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return errors.Join(Sync(filepath.Dir(to)), Sync(filepath.Dir(from)))
}

// Remove deletes path and all below it, durably. A missing path is no error.
func Remove(path string) error {
	if !Exists(path) {
		return nil
	}
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return Sync(filepath.Dir(path))
}

// Exists reports whether something may be at path. A path that cannot be examined counts as
// present, so that no caller mistakes it for free.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// Sync flushes a file, or a directory's entries, to disk.
func Sync(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}

// SyncTree flushes root and everything below it to disk.
func SyncTree(root string) error {
	return filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return Sync(path)
	})
}
