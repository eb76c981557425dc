// Package testbed runs the real skerry binary on test hosts, and does to them what happens to
// machines: kills, pauses, partitions and restarts.
//
// As root, each host has its own network, mount, process, IPC and host-name namespaces, on a
// network with no way out, and skerry runs there with its defaults. Otherwise, or with
// TESTBED=loopback, a host is a directory and a loopback address, and tests that need more are skipped.
package testbed

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

// Patience bounds every wait. It is far above what any step takes on a busy machine: a test that
// reaches it has found a hang, not a slow day.
const Patience = 3 * time.Minute

// Bed is one test's network and hosts. It is taken down when the test ends.
type Bed struct {
	t testing.TB
	// hub holds the bridge. It is nil on loopback.
	hub *namespace

	mu    sync.Mutex
	hosts []*Host
}

// New returns a bed of the best kind that this machine allows.
func New(t testing.TB) *Bed {
	t.Helper()
	if whyNoNamespaces() != nil {
		return OnLoopback(t)
	}
	return InNamespaces(t)
}

// InNamespaces returns a bed whose hosts have their own namespaces, or skips the test.
func InNamespaces(t testing.TB) *Bed {
	t.Helper()
	if err := whyNoNamespaces(); err != nil {
		t.Skipf("SKIPPED: this test needs hosts in namespaces, and %v", err)
	}
	b := &Bed{t: t, hub: newHub(t)}
	t.Cleanup(b.reportLogs)
	return b
}

// OnLoopback returns a bed whose hosts can reach servers that the test itself runs.
func OnLoopback(t testing.TB) *Bed {
	b := &Bed{t: t}
	t.Cleanup(b.reportLogs)
	return b
}

// Host adds an empty machine.
func (b *Bed) Host(name string) *Host { return b.HostNamed(name, name) }

// HostNamed adds an empty machine whose host name differs from what the test's log calls it.
func (b *Bed) HostNamed(label, hostname string) *Host { return b.add(label, hostname, "") }

func (b *Bed) add(label, hostname, setup string) *Host {
	b.t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	h := &Host{t: b.t, Label: label, Name: hostname, scratch: b.t.TempDir()}
	if b.hub == nil {
		h.placeOnLoopback()
	} else {
		h.placeInNamespace(b.hub, b.nextAddress(), setup)
	}
	b.hosts = append(b.hosts, h)
	return h
}

// Cluster founds a cluster on the first of the named hosts, joins the others, and waits until all are healthy.
func (b *Bed) Cluster(names ...string) []*Host {
	b.t.Helper()
	founder := b.Host(names[0])
	founder.Start("--cluster-init")
	founder.AwaitReady()
	hosts := []*Host{founder}
	for _, name := range names[1:] {
		h := b.Host(name)
		h.Join(founder)
		hosts = append(hosts, h)
	}
	AwaitHealthy(hosts...)
	return hosts
}

func (b *Bed) reportLogs() {
	if !b.t.Failed() {
		return
	}
	for _, h := range b.hosts {
		for i, p := range h.started {
			b.t.Logf("--- host %s, process %d:\n%s", h.Label, i+1, tail(p.Log(), 60))
		}
	}
}

// Eventually waits until check returns nil, and fails the test with its last error if it never does.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(100 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s: %v", what, err)
		}
	}
}

// Binary returns the path of a file under the checkout's bin directory.
func Binary(t testing.TB, name string) string {
	t.Helper()
	dir, err := os.Getwd()
	must(t, err)
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	path := filepath.Join(dir, "bin", name)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v; run the tests through make, which builds it", err)
	}
	return path
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(fmt.Errorf("testbed: %w", err))
	}
}
