package service

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"

	"skerry/pkg/config"
	"skerry/pkg/datadir"
)

// account runs a server that has no node.
const account = "skerry"

func hasAccount() bool {
	_, err := user.Lookup(account)
	return err == nil
}

func addAccount(ctx context.Context) error {
	const home, noShell = "/nonexistent", "/bin/false"
	if _, err := exec.LookPath("useradd"); err == nil {
		return do(ctx, "useradd", "--system", "--user-group", "--no-create-home", "--home-dir", home, "--shell", noShell, account)
	}
	// BusyBox has these instead.
	return errors.Join(do(ctx, "addgroup", "-S", account), do(ctx, "adduser", "-S", "-D", "-H", "-h", home, "-s", noShell, "-G", account, account))
}

func removeAccount(ctx context.Context) error {
	if _, err := exec.LookPath("userdel"); err == nil {
		return do(ctx, "userdel", account)
	}
	return do(ctx, "deluser", account)
}

// handOver gives the account its files, at every start, since root's commands make some of them.
func handOver(values config.Values, common config.Common) error {
	u, err := user.Lookup(account)
	if err != nil {
		return fmt.Errorf("%w; run `skerry service install` again", err)
	}
	uid, errUID := strconv.Atoi(u.Uid)
	gid, errGID := strconv.Atoi(u.Gid)
	dir := string(common.DataDir)
	// Others may pass through to a kubeconfig that is meant for them. The rest is in server/.
	if err := errors.Join(errUID, errGID, os.MkdirAll(dir, 0o711), os.Chmod(dir, 0o711), os.Chown(dir, uid, gid)); err != nil {
		return err
	}
	errs := []error{chownTree(dir, "server", uid, gid)}
	for _, own := range []string{common.Snapshots.Dir, filepath.Dir(common.Kubeconfig)} {
		if own != "" && !datadir.Exists(own) {
			errs = append(errs, os.MkdirAll(own, 0o755), os.Chown(own, uid, gid))
		}
	}
	for _, setting := range tokenSettings() {
		if datadir.Exists(tokenFile(setting)) {
			errs = append(errs, os.Chown(tokenFile(setting), uid, gid))
		}
	}
	// The account may read its settings, but not change them.
	for _, path := range append([]string{config.DefaultFile + ".d"}, values.Files...) {
		if info, err := os.Stat(path); err == nil && info.Mode()&0o004 == 0 {
			errs = append(errs, os.Chown(path, -1, gid), os.Chmod(path, info.Mode().Perm()|info.Mode()&0o500>>3))
		}
	}
	if !values.IsSet("write-kubeconfig") {
		if info, err := os.Lstat(config.SystemKubeconfig); err != nil || info.Mode().IsRegular() {
			errs = append(errs, datadir.Remove(config.SystemKubeconfig), os.Symlink(filepath.Join(dir, "skerry.yaml"), config.SystemKubeconfig))
		}
	}
	return errors.Join(errs...)
}

// chownTree cannot be led out of dir by a link that the account has made.
func chownTree(dir, below string, uid, gid int) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	err = fs.WalkDir(root.FS(), below, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return root.Lchown(path, uid, gid)
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
