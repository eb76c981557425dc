// Package bench measures bin/skerry against its targets. Run it with `make bench`, on an idle machine.
package bench

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"skerry/tests/fixture"
	"skerry/tests/testbed"
)

const (
	runs = 3
	// idleFor is the time between the default ServiceAccount and the reading of memory.
	idleFor = time.Minute
)

// series is one measure over the runs.
type series []float64

func (s series) median() float64 { return slices.Sorted(slices.Values(s))[len(s)/2] }

func (s series) String() string {
	return fmt.Sprintf("%.1f (%.1f to %.1f)", s.median(), slices.Min(s), slices.Max(s))
}

// controlPlane starts one on the host, and returns the moment of its launch and its processes.
type controlPlane func(*testing.B, *testbed.Host) (time.Time, []*testbed.Process)

func startSkerry(_ *testing.B, h *testbed.Host) (time.Time, []*testbed.Process) {
	launched := time.Now()
	h.Start("--cluster-init", "--disable-agent")
	return launched, []*testbed.Process{h.Server}
}

func BenchmarkIdleControlPlane(b *testing.B) {
	var seconds, megabytes [2]series
	for range runs {
		for i, start := range []controlPlane{startUpstream, startSkerry} {
			s, mb := measure(b, start)
			seconds[i], megabytes[i] = append(seconds[i], s), append(megabytes[i], mb)
		}
	}
	for _, row := range []struct {
		name   string
		of     [2]series
		target float64
	}{{"Idle memory, PSS in MB", megabytes, 0.85}, {"Launch to the default ServiceAccount, in s", seconds, 0.7}} {
		ratio := row.of[1].median() / row.of[0].median()
		b.Logf("%s: upstream %v, skerry %v, ratio %.2f, target %.2f", row.name, row.of[0], row.of[1], ratio, row.target)
		if ratio > row.target {
			b.Errorf("%s misses its target", row.name)
		}
	}
}

func measure(b *testing.B, start controlPlane) (seconds, megabytes float64) {
	b.Helper()
	h := testbed.New(b).Host("bench")
	launched, processes := start(b, h)
	poll(b, "there is a kubeconfig", func(context.Context) error {
		_, err := os.Stat(h.Path(h.Kubeconfig))
		return err
	})
	awaitDefaultAccount(b, h.Kube())
	seconds = time.Since(launched).Seconds()

	time.Sleep(idleFor)
	for _, p := range processes {
		if !p.Running() {
			b.Fatalf("a process has ended:\n%s", p.Log())
		}
		for _, pid := range append(p.Children(), p.PID()) {
			megabytes += pss(b, pid)
		}
	}
	for _, p := range processes {
		p.Kill()
	}
	return seconds, megabytes
}

func awaitDefaultAccount(b *testing.B, client kubernetes.Interface) {
	b.Helper()
	poll(b, "the default ServiceAccount exists", func(ctx context.Context) error {
		// Without MaxRetries the client would sleep for as long as a starting server asks it to.
		return client.CoreV1().RESTClient().Get().Namespace(metav1.NamespaceDefault).Resource("serviceaccounts").Name("default").MaxRetries(0).Do(ctx).Error()
	})
}

func poll(b *testing.B, what string, check func(context.Context) error) {
	b.Helper()
	testbed.Eventually(b, what, func() error {
		ctx, cancel := context.WithTimeout(b.Context(), 30*time.Second)
		defer cancel()
		return check(ctx)
	})
}

var pssLine = regexp.MustCompile(`(?m)^Pss: +(\d+) kB$`)

func pss(b *testing.B, pid int) float64 {
	b.Helper()
	rollup, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
	ok(b, err)
	kib, err := strconv.ParseFloat(string(pssLine.FindSubmatch(rollup)[1]), 64)
	ok(b, err)
	return kib * 1024 / 1e6
}

var ok = fixture.OK

func BenchmarkHealing(b *testing.B) {
	hosts := testbed.InNamespaces(b).Cluster("a", "b", "c")
	leader := testbed.Leader(hosts...)
	leader.Partition()
	time.Sleep(2 * time.Minute)
	leader.Heal()
	healed := time.Now()
	leader.Put("healed")
	took := time.Since(healed)
	b.Logf("A leader that was cut off for two minutes takes a write %.1f s after healing, target 10", took.Seconds())
	if took > 10*time.Second {
		b.Error("healing misses its target")
	}
}

func BenchmarkFailover(b *testing.B) {
	hosts := testbed.New(b).Cluster("a", "b", "c")
	var stops series
	for _, fault := range []struct {
		name string
		end  func(*testbed.Host)
	}{
		{"SIGKILL", (*testbed.Host).Kill},
		{"SIGTERM", func(h *testbed.Host) {
			for range 50 {
				watch, err := h.Kube().CoreV1().ConfigMaps("").Watch(b.Context(), metav1.ListOptions{LabelSelector: "none"})
				ok(b, err)
				defer watch.Stop()
			}
			began := time.Now()
			h.Server.Signal(syscall.SIGTERM)
			h.Server.Wait()
			stops = append(stops, time.Since(began).Seconds())
		}},
	} {
		var writes, controllers series
		acked := 0
		for range 5 {
			f := testbed.LoseLeader(hosts, fault.end)
			if len(f.Lost) > 0 {
				b.Fatalf("acknowledged writes were lost: %v", f.Lost)
			}
			writes, controllers, acked = append(writes, f.Writes.Seconds()), append(controllers, f.Controllers.Seconds()), acked+f.Acked
			f.Victim.Restart()
			testbed.AwaitHealthy(hosts...)
		}
		b.Logf("%s of the leader: 0 of %d writes lost; writes pause for %v s, target 5; the controllers resume after %v s, target 20", fault.name, acked, writes, controllers)
		if slices.Max(writes) > 5 || slices.Max(controllers) > 20 {
			b.Errorf("%s misses its target", fault.name)
		}
	}
	b.Logf("SIGTERM to exit, with 50 open watches: %v s, target 10", stops)
	if slices.Max(stops) > 10 {
		b.Error("the stop misses its target")
	}
}
