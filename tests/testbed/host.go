package testbed

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"skerry/pkg/status"
)

// Host is one machine. Its paths are as the machine itself sees them.
type Host struct {
	// Label names the host in the test's log, and Name is its host name.
	Label, Name                     string
	IP                              netip.Addr
	APIPort, PeerPort, ClientPort   uint16
	DataDir, ConfigFile, Kubeconfig string
	// Server is the `skerry server` or `skerry agent` that was started last.
	Server *Process

	t       testing.TB
	ns      *namespace
	machine *machine
	scratch string
	// root leads from the test to the host's files.
	root    string
	binary  string
	env     []string
	args    []string
	started []*Process
}

// URL is where other hosts reach this one's API.
func (h *Host) URL() string { return "https://" + netip.AddrPortFrom(h.IP, h.APIPort).String() }

// Setenv adds to the environment of the programs that are started from now on.
func (h *Host) Setenv(name, value string) { h.env = append(slices.Clone(h.env), name+"="+value) }

// Skerry starts a skerry command, and does not wait for it.
func (h *Host) Skerry(args ...string) *Process {
	h.t.Helper()
	return h.Exec(h.binary, args...)
}

// Run runs a skerry command to its end.
func (h *Host) Run(args ...string) Result {
	h.t.Helper()
	return h.Skerry(args...).Wait()
}

// Must runs a skerry command that has to succeed, and returns what it printed.
func (h *Host) Must(args ...string) string {
	h.t.Helper()
	r := h.Run(args...)
	if r.Code != 0 {
		h.t.Fatalf("%s: skerry %s exited with %d:\n%s%s", h.Label, strings.Join(args, " "), r.Code, r.Stdout, r.Stderr)
	}
	return r.Stdout
}

// Refused runs a skerry command that has to fail, with one message, and to leave the data
// directory of a stopped server as it was. It returns the message.
func (h *Host) Refused(args ...string) string {
	h.t.Helper()
	stopped := h.Server == nil || !h.Server.Running()
	var before []string
	if stopped {
		before = h.Fingerprint()
	}
	r := h.Run(args...)
	message := tail(r.Stderr, 1)
	if r.Code != 1 || !strings.HasPrefix(message, "skerry: ") || strings.Contains(r.Stderr, "goroutine ") {
		h.t.Fatalf("%s: skerry %s should exit with 1 and one message, but gave %d:\n%s%s", h.Label, strings.Join(args, " "), r.Code, r.Stdout, r.Stderr)
	}
	if stopped {
		if after := h.Fingerprint(); !slices.Equal(before, after) {
			h.t.Errorf("%s: the refusal %q changed the data directory\nfrom %v\nto   %v", h.Label, message, before, after)
		}
	}
	return message
}

// Start starts `skerry server`, and does not wait for it.
func (h *Host) Start(args ...string) {
	h.t.Helper()
	h.start(append([]string{"server"}, args...))
}

func (h *Host) start(args []string) {
	h.t.Helper()
	h.args = args
	h.Server = h.Skerry(args...)
	h.started = append(h.started, h.Server)
}

// Join starts a server that joins the other host's cluster.
func (h *Host) Join(other *Host, args ...string) {
	h.t.Helper()
	h.Start(append([]string{"--server", other.URL(), "--token", other.Token()}, args...)...)
}

// Restart starts the server with the flags that it last had, as a service manager would.
func (h *Host) Restart() {
	h.t.Helper()
	h.start(h.args)
}

// Stop ends the server with SIGTERM, and requires a clean exit within ten seconds. That is no
// measure of speed: the server abandons whatever is still busy before then.
func (h *Host) Stop() {
	h.t.Helper()
	began := time.Now()
	h.Server.Signal(syscall.SIGTERM)
	if r := h.Server.Wait(); r.Code != 0 || time.Since(began) > 10*time.Second {
		h.t.Fatalf("%s: the server exited with %d, %s after SIGTERM", h.Label, r.Code, time.Since(began))
	}
}

// Kill ends the server with SIGKILL.
func (h *Host) Kill() { h.Server.Kill() }

// AwaitReady waits until the server has said all that it says at a healthy start.
func (h *Host) AwaitReady() {
	h.t.Helper()
	h.Server.AwaitLog("Keep a copy of the token")
}

// Status is what `skerry status` reports there, healthy or not.
func (h *Host) Status() status.Report {
	h.t.Helper()
	r := h.Run("status", "-o", "json")
	var report status.Report
	if err := json.Unmarshal([]byte(r.Stdout), &report); err != nil || report.Healthy != (r.Code == 0) {
		h.t.Fatalf("%s: status exited with %d and printed:\n%s%s", h.Label, r.Code, r.Stdout, r.Stderr)
	}
	return report
}

// Members lists the cluster's members as "name/ID", to compare before and after.
func (h *Host) Members() []string {
	h.t.Helper()
	var members []string
	for _, m := range h.Status().Members {
		members = append(members, m.Name+"/"+m.ID.String())
	}
	return members
}

// AwaitHealthy waits until these hosts are the whole of a healthy cluster.
func AwaitHealthy(hosts ...*Host) {
	t := hosts[0].t
	t.Helper()
	for _, h := range hosts {
		h.AwaitReady()
	}
	Eventually(t, "the cluster is healthy", func() error {
		report := hosts[0].Status()
		servers := len(report.Members)
		if report.External {
			servers = len(report.Servers)
		}
		if !report.Healthy || servers != len(hosts) {
			return fmt.Errorf("%d servers, with the problems %q", servers, report.Problems)
		}
		return nil
	})
}

// Leader returns the host whose member leads etcd.
func Leader(hosts ...*Host) *Host {
	hosts[0].t.Helper()
	return find(hosts, "etcd has a leader", func(m status.Member) bool { return m.Role == status.Leader })
}

// LeaseHolder returns the host that runs the controllers.
func LeaseHolder(hosts ...*Host) *Host {
	hosts[0].t.Helper()
	return find(hosts, "the controllers run", func(m status.Member) bool { return m.Controllers })
}

func find(hosts []*Host, what string, is func(status.Member) bool) (found *Host) {
	hosts[0].t.Helper()
	Eventually(hosts[0].t, what, func() error {
		report := hosts[0].Status()
		for _, m := range report.Members {
			if at := slices.IndexFunc(hosts, func(h *Host) bool { return h.Name == m.Name }); at >= 0 && is(m) {
				found = hosts[at]
				return nil
			}
		}
		return fmt.Errorf("the problems are %q", report.Problems)
	})
	return found
}

// Without returns the hosts but for one.
func Without(hosts []*Host, out *Host) []*Host {
	return slices.DeleteFunc(slices.Clone(hosts), func(h *Host) bool { return h == out })
}
