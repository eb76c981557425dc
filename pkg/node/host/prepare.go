package host

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"skerry/pkg/datadir"
)

const bridgeSysctl = "/proc/sys/net/bridge/bridge-nf-call-iptables"

// Prepare loads kernel modules, turns on forwarding, and makes room in the cgroup tree.
// It returns the facts as they are afterwards.
func Prepare(ctx context.Context) (Facts, error) {
	for _, module := range []string{"overlay", "nf_conntrack", "br_netfilter"} {
		if !datadir.Exists("/sys/module/" + module) {
			run(ctx, "modprobe", module) // it may be built in, and the checks have seen to what is needed
		}
	}
	// Without the second, the reply from a Service's pod on the same bridge is not translated back.
	for _, path := range []string{"/proc/sys/net/ipv4/ip_forward", bridgeSysctl} {
		if read(path) == "0" {
			if err := os.WriteFile(path, []byte("1"), 0); err != nil {
				return Facts{}, fmt.Errorf("pods need this setting to be 1: %w; set it from outside this container, or run it privileged", err)
			}
		}
	}
	facts := Inspect(ctx)
	if facts.CgroupV2 && !facts.Systemd {
		if err := vacate(cgroupRoot); err != nil {
			return Facts{}, fmt.Errorf("making room for pods in %s: %w; mount it writable", cgroupRoot, err)
		}
	}
	return facts, nil
}

// vacate moves the processes at the top of a container's cgroup tree one level down. In cgroup v2
// only the machine's real root may have both processes and children with controllers.
func vacate(root string) error {
	if isRealRoot := !datadir.Exists(filepath.Join(root, "cgroup.type")); isRealRoot {
		return nil
	}
	below := filepath.Join(root, "init")
	if err := os.MkdirAll(below, 0o755); err != nil {
		return err
	}
	for pid := range strings.FieldsSeq(read(filepath.Join(root, "cgroup.procs"))) {
		_ = os.WriteFile(filepath.Join(below, "cgroup.procs"), []byte(pid), 0) // it may have ended; one that stays fails the next step
	}
	controllers := "+" + strings.ReplaceAll(read(filepath.Join(root, "cgroup.controllers")), " ", " +")
	return os.WriteFile(filepath.Join(root, "cgroup.subtree_control"), []byte(controllers), 0)
}
