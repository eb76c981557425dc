package testbed

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Path returns where the test finds one of the host's files. A relative path is in the data directory.
func (h *Host) Path(path string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(h.DataDir, path)
	}
	return h.root + path
}

// Read returns one of the host's files.
func (h *Host) Read(path string) []byte {
	h.t.Helper()
	data, err := os.ReadFile(h.Path(path))
	must(h.t, err)
	return data
}

// Write puts a file on the host.
func (h *Host) Write(path string, data []byte) {
	h.t.Helper()
	must(h.t, os.MkdirAll(filepath.Dir(h.Path(path)), 0o755))
	must(h.t, os.WriteFile(h.Path(path), data, 0o644))
}

// Delete removes a file or a tree from the host.
func (h *Host) Delete(path string) {
	h.t.Helper()
	must(h.t, os.RemoveAll(h.Path(path)))
}

// Glob lists the paths in the data directory that match, relative to it.
func (h *Host) Glob(pattern string) []string {
	h.t.Helper()
	paths, err := fs.Glob(os.DirFS(h.Path(".")), pattern)
	must(h.t, err)
	return paths
}

// Token is the cluster's full token.
func (h *Host) Token() string {
	h.t.Helper()
	return strings.TrimSpace(string(h.Read("server/token")))
}

// Fingerprint lists everything in the data directory, with modes and content hashes.
func (h *Host) Fingerprint() []string {
	h.t.Helper()
	var list []string
	err := fs.WalkDir(os.DirFS(h.Path(".")), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		var sum [sha256.Size]byte
		if info.Mode().IsRegular() {
			sum = sha256.Sum256(h.Read(path))
		}
		list = append(list, fmt.Sprintf("%s %s %x", path, info.Mode(), sum[:4]))
		return nil
	})
	if !errors.Is(err, fs.ErrNotExist) {
		must(h.t, err)
	}
	return list
}
