// Package host finds out what this host can do, says what keeps it from being a node, and makes the
// few changes that a node needs.
package host

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	utilversion "k8s.io/apimachinery/pkg/util/version"

	"skerry/pkg/datadir"
)

// Firewall is the program through which packet rules are written. The values are kube-proxy's modes.
type Firewall string

// The firewalls.
const (
	NFTables Firewall = "nftables"
	IPTables Firewall = "iptables"
)

const cgroupRoot = "/sys/fs/cgroup"

// Facts is what the node's components are fitted to.
type Facts struct {
	CgroupV2 bool
	// Controllers are the cgroup controllers that can be used.
	Controllers []string
	// Systemd manages the cgroups.
	Systemd bool
	// Firewall is empty when neither works.
	Firewall    Firewall
	HasIPTables bool
	// CanLowerOOMScore takes CAP_SYS_RESOURCE on the whole machine.
	CanLowerOOMScore bool
	// OOMScore is the lowest that a process of the node can have.
	OOMScore int
	// CanSizeConntrack is false in a container, where the table is the whole machine's.
	CanSizeConntrack bool
	InUserNamespace  bool
}

// Inspect changes nothing.
func Inspect(ctx context.Context) Facts {
	f := Facts{
		CgroupV2:         filesystemOf(cgroupRoot) == unix.CGROUP2_SUPER_MAGIC,
		Systemd:          datadir.Exists("/run/systemd/system"),
		HasIPTables:      run(ctx, "iptables", "-w", "-t", "nat", "-S", "OUTPUT") != "",
		CanSizeConntrack: unix.Access("/proc/sys/net/netfilter/nf_conntrack_max", unix.W_OK) == nil && !isReadOnly("/sys"),
	}
	if ids := strings.Fields(read("/proc/self/uid_map")); len(ids) > 0 {
		f.InUserNamespace = !slices.Equal(ids, []string{"0", "0", "4294967295"})
	}
	f.CanLowerOOMScore = hasCapability(unix.CAP_SYS_RESOURCE) && !f.InUserNamespace
	if f.OOMScore = -999; !f.CanLowerOOMScore {
		f.OOMScore, _ = strconv.Atoi(read("/proc/self/oom_score_adj")) // 0 is the usual one
	}
	if f.CgroupV2 {
		f.Controllers = strings.Fields(read(cgroupRoot + "/cgroup.controllers"))
	} else {
		for _, name := range []string{"cpu", "cpuacct", "cpuset", "memory", "pids", "hugetlb", "devices", "freezer"} {
			if filesystemOf(filepath.Join(cgroupRoot, name)) == unix.CGROUP_SUPER_MAGIC {
				f.Controllers = append(f.Controllers, name)
			}
		}
	}
	switch {
	case suitsKubeProxy(run(ctx, "nft", "--version"), read("/proc/sys/kernel/osrelease")) && run(ctx, "nft", "--json", "list", "tables") != "":
		f.Firewall = NFTables
	case f.HasIPTables:
		f.Firewall = IPTables
	}
	return f
}

// HasController reports whether the cgroup controller can be used.
func (f Facts) HasController(name string) bool { return slices.Contains(f.Controllers, name) }

// suitsKubeProxy has the least versions that its nftables mode takes. nft says "nftables v1.0.6 (name)".
func suitsKubeProxy(nftSays, kernel string) bool {
	atLeast := func(text, least string) bool {
		v, err := utilversion.ParseGeneric(strings.TrimSpace(text))
		return err == nil && v.AtLeast(utilversion.MustParseGeneric(least))
	}
	return atLeast(strings.TrimPrefix(nftSays, "nftables "), "1.0.1") && atLeast(kernel, "5.13")
}

func filesystemOf(path string) int64 {
	var fs unix.Statfs_t
	if unix.Statfs(path, &fs) != nil {
		return 0
	}
	return int64(fs.Type) //nolint:unconvert // the type differs between architectures
}

func hasMountFlag(path string, flag int64) bool {
	var fs unix.Statfs_t
	return unix.Statfs(path, &fs) == nil && int64(fs.Flags)&flag != 0 //nolint:unconvert // as above
}

func isReadOnly(path string) bool { return hasMountFlag(path, unix.ST_RDONLY) }

func hasCapability(capability int) bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[capability/32].Effective&(1<<(capability%32)) != 0
}

// read returns nothing for a file that cannot be read.
func read(path string) string {
	data, _ := os.ReadFile(path)
	return strings.TrimSpace(string(data))
}

// run returns what a program printed, or nothing if it failed.
func run(ctx context.Context, name string, args ...string) string {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	out, err := exec.CommandContext(ctx, name, args...).Output()
	if err != nil {
		return ""
	}
	return string(out)
}
