package testbed

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"skerry/pkg/shell"
)

const cgroupRoot = "/sys/fs/cgroup"

// cgroup is a host's own part of one hierarchy.
type cgroup struct {
	// controllers is empty for cgroup v2.
	controllers string
	dir         string
}

type cgroups []cgroup

// cgroupsOf returns where a process is in each hierarchy that has controllers.
func cgroupsOf(pid int) (cgroups, error) {
	table, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	var root unix.Statfs_t
	if err := errors.Join(err, unix.Statfs(cgroupRoot, &root)); err != nil {
		return nil, err
	}
	var all cgroups
	for line := range strings.Lines(string(table)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if isV2 := root.Type == unix.CGROUP2_SUPER_MAGIC; isV2 == (fields[1] == "") {
			all = append(all, cgroup{fields[1], filepath.Join(cgroupRoot, strings.TrimPrefix(fields[1], "name="), fields[2])})
		}
	}
	return all, nil
}

// newCgroups makes a cgroup for a host in each hierarchy, and removes them after the host has ended.
func newCgroups(t testing.TB) cgroups {
	t.Helper()
	all, err := cgroupsOf(os.Getpid())
	must(t, err)
	for i, c := range all {
		parent := c.dir
		if c.controllers == "" {
			// In v2 the test's own cgroup, having processes, can pass no controller on.
			parent = cgroupRoot
		}
		all[i].dir, err = os.MkdirTemp(parent, "skerry-test-")
		must(t, err)
		t.Cleanup(func() {
			Eventually(t, "the host's cgroups are removed", func() error { return removeCgroup(all[i].dir) })
		})
		for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
			if value, err := os.ReadFile(filepath.Join(parent, name)); err == nil && c.controllers != "" {
				must(t, os.WriteFile(filepath.Join(all[i].dir, name), value, 0))
			}
		}
	}
	return all
}

func removeCgroup(root string) error {
	var dirs []string
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return err
	})
	for _, dir := range slices.Backward(dirs) {
		err = errors.Join(err, os.Remove(dir))
	}
	return err
}

// scripts returns the lines that move a shell into the cgroups, and those that mount them afresh
// once it has a cgroup namespace.
func (all cgroups) scripts() (enter, mount string) {
	mount = "mount -t tmpfs tmpfs " + cgroupRoot + "\n"
	for _, c := range all {
		enter += fmt.Sprintf("echo 0 >%s\n", shell.Quote(c.dir+"/cgroup.procs"))
		if c.controllers == "" {
			return enter, "mount -t cgroup2 none " + cgroupRoot + "\n"
		}
		name := strings.TrimPrefix(c.controllers, "name=")
		mount += fmt.Sprintf("mkdir %[1]s/%[2]s; mount -t cgroup -o %[3]s none %[1]s/%[2]s\n", cgroupRoot, name, c.controllers)
		if parts := strings.Split(name, ","); len(parts) > 1 {
			for _, part := range parts {
				mount += fmt.Sprintf("ln -s %s %s/%s\n", name, cgroupRoot, part)
			}
		}
	}
	return enter, mount
}

// prepare has a command start beside the host's first process, and in its cgroup namespace.
// admit must be called on the thread that starts it, which must end afterwards.
func (all cgroups) prepare(cmd *exec.Cmd, first int) (admit func(start func() error) error, err error) {
	if len(all) == 0 {
		return func(start func() error) error { return start() }, nil
	}
	beside, errBeside := cgroupsOf(first)
	nsenter, errNsenter := exec.LookPath("nsenter")
	if err := errors.Join(errBeside, errNsenter); err != nil {
		return nil, err
	}
	cmd.Path, cmd.Args = nsenter, append([]string{"nsenter", "--cgroup", "--target", "1", "--"}, cmd.Args...)
	// They are opened here, because the thread will see the host's mounts.
	var files []*os.File
	for _, c := range beside {
		path, mode := filepath.Join(c.dir, "tasks"), os.O_WRONLY
		if c.controllers == "" {
			path, mode = c.dir, os.O_RDONLY
		}
		f, err := os.OpenFile(path, mode, 0)
		if err != nil {
			return nil, err
		}
		files = append(files, f)
	}
	return func(start func() error) error {
		for i, f := range files {
			defer f.Close()
			if beside[i].controllers == "" {
				cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(f.Fd())}
			} else if _, err := f.WriteString("0"); err != nil {
				return err
			}
		}
		return start()
	}, nil
}
