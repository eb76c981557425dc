package service

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"skerry/pkg/config"
	"skerry/pkg/datadir"
)

// startedFile holds the digest with which the service last started. Comparing with it, and not with
// the files before an installation, finds a restart that a failed run or an edit by hand still owes.
const startedFile = "/run/skerry.started"

// Prepare runs as root before each start of the service.
func Prepare() error {
	installed, err := Installed()
	if err != nil {
		return err
	}
	values, err := Current()
	if err != nil {
		return err
	}
	common, err := values.Common()
	if err == nil && installed.User != "" {
		err = handOver(values, common)
	}
	if err != nil {
		return err
	}
	return datadir.WriteFile(startedFile, digest(installed, values), 0o600)
}

func isStale(installed Installation, values config.Values) bool {
	return file{path: startedFile, data: digest(installed, values)}.differs()
}

// digest covers all that the service reads only at its start. A file that is missing counts as empty.
func digest(installed Installation, values config.Values) []byte {
	hash := sha256.New()
	if info, err := os.Stat(installed.Binary); err == nil {
		fmt.Fprintln(hash, info.Sys().(*syscall.Stat_t).Ino, info.Size(), info.ModTime().UnixNano())
	}
	paths := append(slices.Clone(values.Files), envFile, "/etc/conf.d/"+mainService)
	if m, _ := findManager(); m != nil {
		_, path, _ := m.definition(mainService)
		paths = append(paths, path)
	}
	for _, setting := range []string{"token-file", "agent-token-file", "private-registry"} {
		for _, item := range values.Get(setting) {
			paths = append(paths, item.Text)
		}
	}
	common, _ := values.Common()
	for _, dir := range []string{common.DataDir.KubeletDropIns(), common.DataDir.ContainerdDropIns()} {
		entries, _ := os.ReadDir(dir)
		for _, e := range entries {
			paths = append(paths, filepath.Join(dir, e.Name()))
		}
	}
	for _, path := range paths {
		data, _ := os.ReadFile(path)
		fmt.Fprintf(hash, "%q %q\n", path, data)
	}
	return fmt.Appendf(nil, "%x\n", hash.Sum(nil))
}
