package testbed

import (
	"bufio"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const (
	allNamespaces = unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC | unix.CLONE_NEWPID
	systemPath    = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	gateway       = "10.99.0.1"
	// hold ends the script of a first process.
	hold = "echo ready; cat >/dev/null; exit"
	// noNode is in the environment of every host but those of Bed.Node.
	noNode = "SKERRY_DISABLE_AGENT=true"
	// hostBinary is where each host has the binary under test.
	hostBinary = "/run/bin/skerry"
)

var whyNoNamespaces = sync.OnceValue(func() error {
	switch {
	case os.Getenv("TESTBED") == "loopback":
		return errors.New("TESTBED is loopback")
	case os.Geteuid() != 0:
		return errors.New("they need root")
	}
	probe := exec.Command("true")
	probe.SysProcAttr = &syscall.SysProcAttr{Cloneflags: allNamespaces}
	if err := probe.Run(); err != nil {
		return fmt.Errorf("this machine does not allow them: %w", err)
	}
	return nil
})

// namespace is a set of namespaces, held by their first process. That one reaps orphans, and ends
// when its standard input does, so nothing outlives the test however the test ends.
type namespace struct {
	t   testing.TB
	pid int
	// cgroups is set for a host that may run a node.
	cgroups cgroups
}

func newNamespace(t testing.TB, setup string, args ...string) *namespace {
	t.Helper()
	script := "set -e; exec 2>&1; mount --make-rprivate /; mount -t proc proc /proc; ip link set lo up\n" + setup + "\n" + hold
	first := exec.Command("sh", append([]string{"-c", script, "init"}, args...)...)
	first.Env = []string{"PATH=" + systemPath}
	first.SysProcAttr = &syscall.SysProcAttr{Cloneflags: allNamespaces}
	stdin, err := first.StdinPipe()
	must(t, err)
	stdout, err := first.StdoutPipe()
	must(t, err)
	must(t, first.Start())
	t.Cleanup(func() {
		_ = stdin.Close()
		_ = first.Wait()
	})
	if line, _ := bufio.NewReader(stdout).ReadString('\n'); line != "ready\n" {
		t.Fatalf("testbed: setting up a namespace: %s", line)
	}
	return &namespace{t: t, pid: first.Process.Pid}
}

// enter runs f on a thread that is in the given kinds of namespace, and then ends that thread.
// Sockets and processes made by f stay in those namespaces.
func (n *namespace) enter(kinds []string, f func() error) error {
	done := make(chan error, 1)
	var run func()
	run = func() {
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() {
			// The main thread cannot be ended, and /proc/self shows its namespaces. Holding it
			// makes the next goroutine take another.
			defer runtime.UnlockOSThread()
			other := make(chan struct{})
			go func() { defer close(other); run() }()
			<-other
			return
		}
		err := n.join(kinds)
		if err == nil {
			err = f()
		}
		done <- err
	}
	go run()
	return <-done
}

func (n *namespace) join(kinds []string) error {
	// A thread that shares its root directory with others cannot change its mount namespace.
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	for _, kind := range kinds {
		f, err := os.Open(fmt.Sprintf("/proc/%d/ns/%s", n.pid, kind))
		if err != nil {
			return err
		}
		if err := errors.Join(unix.Setns(int(f.Fd()), 0), f.Close()); err != nil {
			return fmt.Errorf("entering the %s namespace: %w", kind, err)
		}
	}
	return nil
}

func (n *namespace) start(cmd *exec.Cmd) error {
	admit, err := n.cgroups.prepare(cmd, n.pid)
	if err != nil {
		return err
	}
	// The mount namespace comes last, because it has its own /proc.
	return n.enter([]string{"net", "uts", "ipc", "pid", "mnt"}, func() error { return admit(cmd.Start) })
}

// shell runs a script in the network namespace.
func (n *namespace) shell(script string, args ...string) {
	n.t.Helper()
	var output strings.Builder
	cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{"PATH=" + systemPath}, &output, &output
	if err := n.enter([]string{"net"}, cmd.Run); err != nil {
		n.t.Fatalf("testbed: %s: %v: %s", script, err, output.String())
	}
}

func newHub(t testing.TB) *namespace {
	return newNamespace(t, `ip link add hub type bridge; ip addr add "$1/24" dev hub; ip link set hub up`, gateway)
}

// placeInNamespace ends the setup with more, a script.
func (h *Host) placeInNamespace(hub *namespace, ip netip.Addr, more string) {
	h.t.Helper()
	disk := filepath.Join(h.scratch, "disk")
	must(h.t, os.Mkdir(disk, 0o755))
	h.ns = newNamespace(h.t, `
		echo "$1" >/proc/sys/kernel/hostname
		mount -t tmpfs tmpfs /run
		mkdir /run/bin /run/etc /run/etc-work
		touch `+hostBinary+`
		mount --bind "$2" `+hostBinary+`
		mount -t overlay overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/etc-work /etc
		rm -rf /etc/skerry
		mount --bind "$3" /var/lib
		`+more, h.Name, Binary(h.t, "skerry"), disk)
	h.IP, h.binary, h.root = ip, hostBinary, fmt.Sprintf("/proc/%d/root", h.ns.pid)
	h.env = []string{"PATH=" + systemPath, "HOME=" + h.scratch, noNode}
	h.useDefaults()
	h.plugIn(hub, "to-"+ip.String())
}

func (h *Host) useDefaults() {
	h.APIPort, h.PeerPort, h.ClientPort = 6443, 2380, 2379
	h.DataDir, h.ConfigFile, h.Kubeconfig = "/var/lib/skerry", "/etc/skerry/config.yaml", "/etc/skerry/skerry.yaml"
}

// plugIn gives the host the same hardware address at every boot.
func (h *Host) plugIn(hub *namespace, port string) {
	h.t.Helper()
	hub.shell(`ip link add "$1" type veth peer name eth0 address "$3" netns "$2"; ip link set "$1" master hub up`,
		port, strconv.Itoa(h.ns.pid), fmt.Sprintf("02:00:00:00:00:%02x", h.IP.As4()[3]))
	h.ns.shell(`ip addr add "$1/24" dev eth0; ip link set eth0 up; ip route add default via "$2"`, h.IP.String(), gateway)
}
