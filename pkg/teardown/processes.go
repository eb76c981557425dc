package teardown

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/apimachinery/pkg/util/wait"

	"skerry/pkg/datadir"
	"skerry/pkg/node/dns"
)

func namespaceOf(pid int, kind string) string {
	name, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/%s", pid, kind)) // a process that has ended has none
	return name
}

// find returns the processes with such a command line, but none in a container on this host.
func find(match func(args []string) bool) (pids []int) {
	all, _ := procfs.AllProcs()
	for _, p := range all {
		if args, _ := p.CmdLine(); len(args) > 0 && match(args) && namespaceOf(p.PID, "mnt") == namespaceOf(os.Getpid(), "mnt") {
			pids = append(pids, p.PID)
		}
	}
	return pids
}

// shims are those of skerry's containerd, which each name its socket.
func shims() []int {
	return find(func(args []string) bool {
		return strings.Contains(args[0], "containerd-shim") && slices.Contains(args, datadir.ContainerdSocket)
	})
}

func withDescendants(pids []int) []int {
	children := map[int][]int{}
	all, _ := procfs.AllProcs()
	for _, p := range all {
		if stat, err := p.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], p.PID)
		}
	}
	for i := 0; i < len(pids); i++ {
		pids = append(pids, children[pids[i]]...)
	}
	return pids
}

// killLeftovers ends the DNS, and the pods that the runtime did not stop, with their networks.
func killLeftovers(ctx context.Context) error {
	pids := withDescendants(append(shims(), find(func(args []string) bool { return slices.Equal(args, []string{"skerry", dns.Command}) })...))
	var networks []string
	for _, pid := range pids {
		if name := namespaceOf(pid, "net"); name != namespaceOf(os.Getpid(), "net") {
			networks = append(networks, name)
		}
	}
	for _, pid := range pids {
		_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended with its parent
	}
	var errs []error
	for _, m := range mountsBelow("/run/netns") {
		if slices.Contains(networks, m.Root) {
			errs = append(errs, unmount(m.Mountpoint), os.Remove(m.Mountpoint))
		}
	}
	// One that hangs on a dead mount ends when that is unmounted, which comes next.
	_ = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 5*time.Second, true, func(context.Context) (bool, error) {
		return !slices.ContainsFunc(pids, func(pid int) bool { return namespaceOf(pid, "mnt") != "" }), nil
	})
	return errors.Join(errs...)
}
