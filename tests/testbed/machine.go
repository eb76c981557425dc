package testbed

import (
	"bufio"
	_ "embed" // for the script
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"skerry/pkg/shell"
)

//go:embed machine.sh
var machineScript string

// Init is a service manager.
type Init string

// The service managers.
const (
	Systemd Init = "systemd"
	OpenRC  Init = "openrc"
)

// machine is what a Host of Bed.Machine has beyond others.
type machine struct {
	bed      *Bed
	init     Init
	cgroups  cgroups
	packages string
	boots    int
	// ended is closed when the first process has.
	ended chan struct{}
}

// Machine adds a host with a root of its own and a real service manager, and no skerry. It may run
// a node or an installer. The bed must be of InNamespaces.
func (b *Bed) Machine(name string, init Init) *Host {
	b.t.Helper()
	packages := filepath.Join(filepath.Dir(Binary(b.t, "skerry")), "hosts")
	for _, path := range []string{packages, "/usr/lib/systemd/systemd"} {
		if _, err := os.Stat(path); err != nil {
			b.t.Skipf("SKIPPED: this test needs systemd, and Debian's packages as `make test` unpacks them: %v", err)
		}
	}
	b.mu.Lock()
	h := &Host{t: b.t, Label: name, Name: name, scratch: b.t.TempDir(), IP: b.nextAddress(), machine: &machine{bed: b, init: init, packages: packages}}
	b.hosts = append(b.hosts, h)
	b.mu.Unlock()
	h.useDefaults()
	h.binary, h.env = "/usr/local/bin/skerry", []string{"PATH=" + systemPath, "HOME=/root"}
	h.boot()
	return h
}

func (h *Host) boot() {
	h.t.Helper()
	m := h.machine
	m.cgroups = newCgroups(h.t)
	enter, mount := m.cgroups.scripts()
	first := exec.Command("sh", "-c", "exec 2>&1\n"+enter+"exec unshare --cgroup sh -c "+shell.Quote(machineScript)+` init "$@"`, "init", h.Name, h.scratch, m.packages, string(m.init))
	first.Env = []string{"PATH=" + systemPath, "CGROUPS=" + mount, "SYSCTLS=" + sharedSysctls}
	first.SysProcAttr = &syscall.SysProcAttr{Cloneflags: allNamespaces, Pdeathsig: syscall.SIGKILL}
	stdin, err := first.StdinPipe()
	must(h.t, err)
	stdout, err := first.StdoutPipe()
	must(h.t, err)
	started, ended := make(chan error), make(chan struct{})
	var said string
	go func() {
		// The machine ends with this thread, and so with the test however that ends.
		runtime.LockOSThread()
		defer close(ended)
		err := first.Start()
		if err == nil {
			said, _ = bufio.NewReader(stdout).ReadString('\n')
		}
		if started <- err; err == nil {
			_ = first.Wait() // a reboot ends it with a signal
		}
	}()
	must(h.t, <-started)
	h.t.Cleanup(func() {
		if h.t.Failed() && m.ended == ended {
			h.t.Logf("--- machine %s:\n%s", h.Label, h.Journal(60))
		}
		_ = first.Process.Kill()
		<-ended
	})
	if said != "ready\n" {
		h.t.Fatalf("testbed: booting %s: %s", h.Label, said)
	}
	m.ended, m.boots = ended, m.boots+1
	h.ns, h.root = &namespace{t: h.t, pid: first.Process.Pid, cgroups: m.cgroups}, fmt.Sprintf("/proc/%d/root", first.Process.Pid)
	h.plugIn(m.bed.hub, fmt.Sprintf("m%d-%d", h.IP.As4()[3], m.boots))
	_, err = io.WriteString(stdin, "\n")
	must(h.t, err)
	if m.init == Systemd {
		h.AwaitOutput("active", "/usr/bin/systemctl", "is-active", "systemd-journald")
	} else {
		h.AwaitOutput("default", "/usr/bin/cat", "/run/openrc/softlevel")
	}
}

// Reboot has the machine shut down in order, and boots it again with new namespaces and an empty /run.
func (h *Host) Reboot() {
	h.t.Helper()
	if h.machine.init == Systemd {
		h.Exec("/usr/bin/systemctl", "start", "--no-block", "--job-mode=replace-irreversibly", "reboot.target")
	} else {
		h.Shell("openrc off")
		must(h.t, syscall.Kill(h.ns.pid, syscall.SIGKILL))
	}
	select {
	case <-h.machine.ended:
	case <-time.After(Patience):
		h.t.Fatalf("%s does not shut down", h.Label)
	}
	h.boot()
}

// Journal returns the end of the machine's logs.
func (h *Host) Journal(lines int) string {
	r := h.Exec("/bin/sh", "-c", `journalctl -q --no-pager -n "$1"; tail -n "$1" /var/log/skerry.log; tail -n 8 /var/log/console`, "sh", fmt.Sprint(lines)).Wait()
	return r.Stdout
}

// AddUser makes an account that may use sudo, and with a key also log in.
func (h *Host) AddUser(name string, authorizedKey []byte) {
	h.t.Helper()
	h.Shell(`useradd --create-home --password '*' "$1"; echo "$1 ALL=(ALL) NOPASSWD: ALL" >/etc/sudoers.d/"$1"; chmod 440 /etc/sudoers /etc/sudoers.d/*`, name)
	h.Write("/home/"+name+"/.ssh/authorized_keys", authorizedKey)
}

// StartSSH starts sshd, now and at every boot, and returns its line for known_hosts.
func (h *Host) StartSSH() string {
	h.t.Helper()
	h.Write("/etc/ssh/sshd_config", []byte("HostKey /etc/ssh/test_key\nPasswordAuthentication no\nPidFile none\n"))
	h.Write("/etc/systemd/system/sshd.service", []byte("[Service]\nType=notify\nRuntimeDirectory=sshd\nExecStart=/usr/sbin/sshd -D\n[Install]\nWantedBy=multi-user.target\n"))
	key := h.Shell(`id sshd >/dev/null 2>&1 || useradd --system sshd
		ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/test_key; systemctl enable --now sshd; cat /etc/ssh/test_key.pub`)
	return h.IP.String() + " " + strings.TrimSpace(key) + "\n"
}

func (b *Bed) nextAddress() netip.Addr {
	return netip.AddrFrom4([4]byte{10, 99, 0, byte(10 + len(b.hosts))})
}
