package host

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"skerry/pkg/config"
	"skerry/pkg/datadir"
	"skerry/pkg/pki"
)

// Result is how a check came out.
type Result string

// The results.
const (
	OK Result = "ok"
	// Warning lets the node start.
	Warning Result = "warning"
	Failed  Result = "failed"
)

// Finding is the outcome of one check.
type Finding struct {
	Check  string `json:"check"`
	Result Result `json:"result"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy,omitempty"`
}

func (f Finding) String() string {
	if f.Remedy == "" {
		return f.Detail
	}
	return f.Detail + "; " + f.Remedy
}

// FindingOf is a failure if there is an error. Its remedy is what follows its last semicolon.
func FindingOf(check string, err error, otherwise string) Finding {
	if err == nil {
		return Finding{Check: check, Result: OK, Detail: otherwise}
	}
	f := Finding{Check: check, Result: Failed, Detail: err.Error()}
	if at := strings.LastIndex(f.Detail, "; "); at >= 0 {
		f.Detail, f.Remedy = f.Detail[:at], f.Detail[at+2:]
	}
	return f
}

// atWorst lowers a failure to the given result.
func (f Finding) atWorst(result Result) Finding {
	if f.Result == Failed {
		f.Result = result
	}
	return f
}

// Findings is the outcome of all checks.
type Findings []Finding

// With returns those that have this result.
func (all Findings) With(result Result) Findings {
	return slices.DeleteFunc(slices.Clone(all), func(f Finding) bool { return f.Result != result })
}

// Fails reports whether the named check failed.
func (all Findings) Fails(check string) bool {
	return slices.ContainsFunc(all, func(f Finding) bool { return f.Check == check && f.Result == Failed })
}

// Err is the first failure, and counts the others.
func (all Findings) Err() error {
	switch failed := all.With(Failed); len(failed) {
	case 0:
		return nil
	case 1:
		return errors.New(failed[0].String())
	default:
		return fmt.Errorf("%s (and `skerry doctor` shows %d more)", failed[0], len(failed)-1)
	}
}

// Plan is the node that the host is checked for.
type Plan struct {
	Dir  datadir.Dir
	Node config.Node
	IP   netip.Addr
	// Settings is nil for as long as the cluster is not known.
	Settings *config.ClusterWide
	// Ports are those that must be free.
	Ports []Port
	// First says that no node has run here. One that has must start even so, to clean up or to
	// keep its pods, so some failures become warnings.
	First bool
}

func (p Plan) failedAtFirst() Result {
	if p.First {
		return Failed
	}
	return Warning
}

// Check changes nothing.
func Check(ctx context.Context, p Plan) Findings {
	if os.Geteuid() != 0 {
		return Findings{{"root", Failed, "a node needs root", "use sudo"}}
	}
	facts := Inspect(ctx)
	all := Findings{checkCgroups(facts), checkKernel(ctx, p, facts), checkPrograms(facts), checkAddress(p), checkPorts(p), checkDisk(p), checkClock()}
	if p.Settings != nil {
		all = append(all, checkRanges(p), checkFirewall(*p.Settings))
	}
	return all
}

func checkCgroups(f Facts) Finding {
	version, needed := "v1", []string{"cpu", "cpuacct", "cpuset", "memory", "pids", "devices", "freezer"}
	if f.CgroupV2 {
		version, needed = "v2", []string{"cpu", "cpuset", "memory", "pids"}
	}
	switch missing := slices.DeleteFunc(needed, f.HasController); {
	case len(f.Controllers) == 0:
		return Finding{"cgroups", Failed, "no cgroups are mounted at " + cgroupRoot, "run `mount -t cgroup2 none " + cgroupRoot + "`, or on OpenRC `rc-update add cgroups boot`"}
	case slices.Equal(missing, []string{"memory"}):
		return Finding{"cgroups", Failed, "the memory cgroup is turned off",
			"add `cgroup_enable=memory cgroup_memory=1` to the kernel's command line (on a Raspberry Pi, the line in /boot/firmware/cmdline.txt), and reboot"}
	case len(missing) > 0:
		return Finding{"cgroups", Failed, "these cgroup controllers are missing: " + strings.Join(missing, ", "), "boot a kernel that has them, or delegate them to this container"}
	case f.CgroupV2 && isReadOnly(cgroupRoot):
		return Finding{"cgroups", Failed, cgroupRoot + " is read-only", "run this container privileged"}
	case f.Systemd:
		return Finding{"cgroups", OK, version + ", with the systemd driver", ""}
	}
	return Finding{"cgroups", OK, version + ", with the cgroupfs driver", ""}
}

func checkPrograms(f Facts) Finding {
	if f.Firewall == "" {
		return Finding{"programs", Failed, "this host has no working nft (1.0.1 or later, on Linux 5.13 or later) and no working iptables", "install the nftables or the iptables package"}
	}
	for _, name := range []string{"mount", "umount"} {
		if _, err := exec.LookPath(name); err != nil {
			return Finding{"programs", Failed, "the kubelet needs the program " + name, "install util-linux, or add its directory to PATH"}
		}
	}
	return Finding{"programs", OK, "packet rules go through " + string(f.Firewall), ""}
}

// leastFree holds the unpacked runtime and a few small images.
const leastFree = 512 << 20

func checkDisk(p Plan) Finding {
	dir := p.Dir.Agent()
	for !datadir.Exists(dir) {
		dir = filepath.Dir(dir)
	}
	if hasMountFlag(dir, unix.ST_NOEXEC) {
		return Finding{"disk", Failed, dir + " is mounted noexec, and the container runtime runs from there", "mount it with exec, or choose another --data-dir"}
	}
	return FindingOf("disk", datadir.NeedSpace(dir, leastFree), dir+" has room").atWorst(p.failedAtFirst())
}

func checkClock() Finding {
	return FindingOf("clock", pki.CheckClock(time.Now()), "it is set").atWorst(Warning)
}
