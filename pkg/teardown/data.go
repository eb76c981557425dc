package teardown

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"skerry/pkg/datadir"
	"skerry/pkg/node/network"
)

// Data is what a stopped skerry has stored on its host.
type Data struct {
	Host
	// Snapshots is where they are, if not in the usual place.
	Snapshots string
	// Purge deletes the snapshots, the volumes and the tokens that were kept too.
	Purge bool
}

// Remove returns what it has kept, and the mounts that it did not enter. It takes only what skerry
// makes, since a data directory may be a disk that has other things on it.
func (d Data) Remove() (kept, mounts []string, err error) {
	dir := string(d.Dir)
	precious := []string{d.Dir.Snapshots(), d.Dir.Storage()}
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if path := filepath.Join(dir, e.Name()); strings.HasPrefix(path, d.Dir.KeptToken("")) {
			precious = append(precious, path)
		}
	}
	var paths []string
	if d.OwnsKubelet() {
		paths = append(d.kubeletFiles(), "/var/log/pods", "/var/log/containers", filepath.Join(datadir.SystemCNIConf, network.ConfigName))
	}
	if runtime, err := os.Readlink(d.Dir.CurrentBin()); err == nil {
		paths = append(paths, filepath.Join(d.Dir.Bin(), filepath.Base(runtime)), d.Dir.CurrentBin())
	}
	paths = append(paths, filepath.Join(dir, "skerry.yaml"), d.Dir.Agent(), d.Dir.Server())
	if d.Purge {
		paths = append(paths, precious...)
	} else {
		kept = precious
	}
	if d.Snapshots != "" && d.Snapshots != d.Dir.Snapshots() {
		// It may be shared with other servers.
		kept = append(kept, d.Snapshots)
	}
	kept = slices.DeleteFunc(kept, func(path string) bool { return !datadir.Exists(path) })
	for _, path := range paths {
		left, failure := RemoveTree(path, kept...)
		mounts, err = append(mounts, left...), errors.Join(err, failure)
	}
	// These go only if they are empty.
	_ = os.Remove(d.Dir.Bin())
	if info, _ := os.Lstat(dir); info != nil && info.IsDir() {
		_ = os.Remove(dir)
	}
	return kept, slices.Compact(mounts), errors.Join(err, giveToRoot(dir, kept))
}

// kubeletFiles is all of the usual directory, but only the kubelet's own in one that the user chose.
func (d Data) kubeletFiles() (paths []string) {
	if d.KubeletRoot == datadir.KubeletRoot && !datadir.IsMountPoint(d.KubeletRoot, filepath.Dir(d.KubeletRoot)) {
		return []string{d.KubeletRoot}
	}
	for name := range strings.FieldsSeq("pods plugins plugins_registry pod-resources checkpoints image_manager cpu_manager_state memory_manager_state allocated_pods_state actuated_pods_state") {
		paths = append(paths, filepath.Join(d.KubeletRoot, name))
	}
	return paths
}

// giveToRoot keeps what stays from the next user that gets the ID of skerry's account.
func giveToRoot(dir string, kept []string) error {
	if info, _ := os.Stat(dir); len(kept) == 0 || info == nil || info.Mode().Perm() != 0o711 {
		return nil
	}
	return errors.Join(os.Chown(dir, 0, 0), os.Chmod(dir, 0o700))
}
