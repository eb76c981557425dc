package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skerry/tests/testbed"
)

// How long these failovers take is measured, and held to its targets, by `make bench`.

func TestLosingTheLeaderToSIGKILLLosesNoAcknowledgedWrite(t *testing.T) {
	t.Parallel()
	hosts := testbed.New(t).Cluster("a", "b", "c")
	var children []int
	f := testbed.LoseLeader(hosts, func(h *testbed.Host) {
		children = h.Server.Children()
		h.Kill()
	})
	same(t, "lost writes", f.Lost, nil)
	t.Logf("%d writes; they paused for %s, and the controllers resumed after %s", f.Acked, f.Writes, f.Controllers)
	if len(children) != 1 || testbed.Alive(children[0]) {
		t.Errorf("the one child should have died with its parent: %v", children)
	}
	f.Victim.Restart()
	testbed.AwaitHealthy(hosts...)
}

func TestSIGTERMHandsOverLeadershipAndTheLeaseDespiteOpenWatches(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	a, b, c := bed.Host("a"), bed.Host("b"), bed.Host("c")
	a.Start("--cluster-init", "--debug")
	a.AwaitReady()
	b.Join(a, "--debug")
	c.Join(a, "--debug")
	hosts := []*testbed.Host{a, b, c}
	testbed.AwaitHealthy(hosts...)

	f := testbed.LoseLeader(hosts, func(h *testbed.Host) {
		survivor := testbed.Without(hosts, h)[0]
		held := leaseID(t, survivor)
		for range 20 {
			watch, err := h.Kube().CoreV1().Pods("").Watch(t.Context(), metav1.ListOptions{})
			ok(t, err)
			defer watch.Stop()
		}
		h.Skerry("etcdctl", "watch", "--prefix", "/skerry/")
		h.Must("etcdctl", "endpoint", "health")

		h.Stop()
		log := h.Server.Log()
		says(t, log, "leadership transfer finished")
		if strings.Contains(log, "Could not stop") {
			t.Error("a component had to be abandoned at its deadline")
		}
		says(t, survivor.Must("etcdctl", "lease", "timetolive", held), "already expired")
	})
	same(t, "lost writes", f.Lost, nil)
}

func leaseID(t *testing.T, h *testbed.Host) string {
	t.Helper()
	_, rest, _ := strings.Cut(h.Must("etcdctl", "get", "/skerry/lease", "-w", "fields"), `"Lease" : `)
	var id int64
	_, err := fmt.Sscan(rest, &id)
	ok(t, err)
	return fmt.Sprintf("%x", id)
}

func TestControllersThatDieAreStartedAgainAndEtcdIsUndisturbed(t *testing.T) {
	t.Parallel()
	a := testbed.New(t).Cluster("a")[0]
	child := a.Server.Children()[0]
	ok(t, syscall.Kill(child, syscall.SIGKILL))
	a.Server.AwaitLog("The controllers process ended")
	a.AwaitControllers("web")
	if now := a.Server.Children(); len(now) != 1 || now[0] == child || strings.Count(a.Server.Log(), "is ready") != 1 {
		t.Errorf("the children were %d and are %v", child, now)
	}
}

// fenced reports whether the host turns away its own controllers' requests.
func fenced(t *testing.T, h *testbed.Host) bool {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	// This path needs no quorum, so only the fence can refuse it.
	err := h.Client(h.ConfigFrom(h.Read("server/cred/controller.kubeconfig"))).Discovery().RESTClient().Get().AbsPath("/version").MaxRetries(0).Do(ctx).Error()
	if err != nil && !apierrors.IsServiceUnavailable(err) {
		t.Fatal(err)
	}
	return err != nil
}

func TestPausedLeaseHolderWakesUpFenced(t *testing.T) {
	t.Parallel()
	hosts := testbed.New(t).Cluster("a", "b", "c")
	holder := testbed.LeaseHolder(hosts...)
	others := testbed.Without(hosts, holder)
	child := holder.Server.Children()[0]
	if fenced(t, holder) || !fenced(t, others[0]) || len(others[0].Server.Children()) > 0 {
		t.Fatal("only the holder should run and admit controllers")
	}

	holder.Server.Signal(syscall.SIGSTOP)
	others[0].AwaitControllers("during-the-pause")
	holder.Server.Signal(syscall.SIGCONT)
	if !fenced(t, holder) {
		t.Error("the old holder admitted a controller's request")
	}
	testbed.Eventually(t, "the old holder's child is gone", func() error {
		if testbed.Alive(child) {
			return errors.New("it runs")
		}
		return nil
	})
	testbed.AwaitHealthy(hosts...)
}

func TestServerCutOffForTwoMinutesStaysUpAndServesAgain(t *testing.T) {
	t.Parallel()
	bed := testbed.InNamespaces(t)
	a, b, c := bed.Host("a"), bed.Host("b"), bed.Host("c")
	a.Start("--cluster-init", "--log-format", "json")
	a.AwaitReady()
	b.Join(a)
	c.Join(a)
	testbed.AwaitHealthy(a, b, c)

	if a.Streams() == 0 {
		t.Fatal("a has no raft streams")
	}
	a.Partition()
	healAt := time.Now().Add(2 * time.Minute)
	a.Server.AwaitLog("lost quorum")
	awaitReadyz(t, a, 503)
	b.AwaitControllers("during-the-partition")
	b.Put("during-the-partition")
	if !fenced(t, a) || a.Status().Quorum {
		t.Error("the server that is cut off still claims the lease or quorum")
	}
	time.Sleep(time.Until(healAt)) // the length of the partition is the point

	if n := a.Streams(); n > 0 {
		t.Errorf("%d dead raft streams are still open, and would be silent for as long as TCP backs off", n)
	}

	a.Heal()
	healed := time.Now()
	a.Put("after-the-partition")
	t.Logf("it took a write %s after healing", time.Since(healed))
	awaitReadyz(t, a, 200)
	if !a.Has("during-the-partition") {
		t.Error("it has not caught up")
	}
	if log := a.Server.Log(); !a.Server.Running() || strings.Count(log, "is ready") != 1 || strings.Contains(log, "Starting again") {
		t.Error("its core did not stay up")
	}
	// The API server's etcd clients complain throughout, and must do so in the log's format.
	componentsIn(t, a.Server.Log())
	testbed.AwaitHealthy(a, b, c)
}

func TestQuorumLostWhileTheAPIServerStartsRestartsTheCoreInPlace(t *testing.T) {
	t.Parallel()
	hosts := testbed.New(t).Cluster("a", "b")
	a, b := hosts[0], hosts[1]
	b.Stop()
	b.Start("--debug")
	b.Server.AwaitLog("Starting the API server")
	a.Kill()
	b.Server.AwaitLog("Starting again after a fatal error")
	b.Server.AwaitLog("Waiting for quorum")
	says(t, string(b.Read("server/last-crash.json")), `"cause"`)
	a.Restart()
	testbed.AwaitHealthy(a, b)
}
