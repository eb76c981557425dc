package teardown

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// unmountPatience is what a file system gets to write out its data, before it is taken for dead.
const unmountPatience = 10 * time.Second

// resolve returns a path as the mount table has it.
func resolve(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// mountsBelow reads only the table, since a look at a dead mount hangs. One at dir itself is the user's.
func mountsBelow(dir string) []*mountinfo.Info {
	prefix := resolve(dir) + "/"
	mounts, _ := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return !strings.HasPrefix(m.Mountpoint, prefix), false })
	return mounts
}

func unmountBelow(dirs ...string) error {
	var errs []error
	for _, dir := range dirs {
		for _, m := range slices.Backward(mountsBelow(dir)) {
			errs = append(errs, unmount(m.Mountpoint))
		}
	}
	return errors.Join(errs...)
}

func unmount(path string) error {
	err := tryUnmount(path, 0)
	switch {
	case errors.Is(err, unix.EBUSY):
		err = tryUnmount(path, unix.MNT_DETACH)
	case errors.Is(err, unix.ETIMEDOUT):
		// This also fails the requests of every other mount of that file system, so it comes last.
		err = tryUnmount(path, unix.MNT_DETACH|unix.MNT_FORCE)
	}
	if err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("unmounting %s: %w", path, err)
	}
	return nil
}

// tryUnmount leaves a call that hangs behind, since nothing can end it.
func tryUnmount(path string, flags int) error {
	done := make(chan error, 1)
	go func() { done <- unix.Unmount(path, flags|unix.UMOUNT_NOFOLLOW) }()
	select {
	case err := <-done:
		return err
	case <-time.After(unmountPatience):
		return unix.ETIMEDOUT
	}
}

// unmountSelfBind undoes the kubelet's mount of its directory onto itself, which it makes where the
// host's mounts are not shared.
func unmountSelfBind(dir string) error {
	dir = resolve(dir)
	all, err := mountinfo.GetMounts(nil)
	for _, m := range all {
		isSelfBind := m.Mountpoint == dir && slices.ContainsFunc(all, func(parent *mountinfo.Info) bool {
			below, _ := filepath.Rel(parent.Mountpoint, dir)
			return parent.ID == m.Parent && parent.Major == m.Major && parent.Minor == m.Minor && filepath.Join(parent.Root, below) == m.Root
		})
		if isSelfBind {
			return unmount(dir)
		}
	}
	return err
}
