package e2e

import (
	"fmt"
	"strings"
	"testing"

	"skerry/tests/testbed"
)

func TestColdClusterStartsWithoutTheServerThatItJoinedThrough(t *testing.T) {
	t.Parallel()
	hosts := testbed.New(t).Cluster("a", "b", "c")
	b, c := hosts[1], hosts[2]
	b.Put("before")
	for _, h := range hosts {
		h.Kill()
	}

	c.Restart()
	c.Server.AwaitLog("Waiting for quorum with a, b")
	alone := c.Run("status")
	says(t, alone.Stdout, "NOT healthy", "No quorum", "a does not answer", "--cluster-reset")
	if code, _ := call(t, c, "GET", "/readyz", nil); alone.Code != 1 || code != 503 {
		t.Errorf("without quorum, status exits with %d and /readyz answers %d", alone.Code, code)
	}
	says(t, c.Refused("member", "remove", "a", "--yes"), "without quorum")
	c.Must("etcd-snapshot", "save")

	b.Restart()
	c.AwaitReady()
	b.AwaitReady()
	if !c.Has("before") {
		t.Error("a write is gone")
	}
	c.AwaitControllers("web")
}

func TestServerThatLostItsDataRejoinsAndNeverStartsEmpty(t *testing.T) {
	t.Parallel()
	hosts := testbed.New(t).Cluster("a", "b", "c")
	// The founder has only --cluster-init, so it must find the others by itself.
	a := hosts[0]
	a.Put("kept")
	clusterID := a.Status().ClusterID
	for _, lost := range []string{"server/db/etcd", "server/db", "server/db/etcd/member/wal"} {
		before := a.Members()[0]
		a.Stop()
		a.Delete(lost)
		a.Restart()
		testbed.AwaitHealthy(hosts...)
		if a.Members()[0] == before || a.Status().ClusterID != clusterID || !a.Has("kept") {
			t.Fatalf("after the loss of %s, a did not rejoin its cluster as a new member", lost)
		}
	}
	if kept := a.Glob("server/db/etcd-replaced-*/member/snap/db"); len(kept) != 1 {
		t.Errorf("the half member should have been set aside, and found %v", kept)
	}
}

func TestLoneServerThatLostItsDataRefusesAndNamesTheRestoreCommand(t *testing.T) {
	t.Parallel()
	a := testbed.New(t).Cluster("a")[0]
	a.Stop()
	for _, lost := range []string{"server/db/etcd/member/wal", "server/db/etcd", "server/db"} {
		a.Delete(lost)
		says(t, a.Refused("server", "--cluster-init"), "skerry etcd-snapshot restore")
	}
}

func TestLostSecretsAreRebuiltFromTheMemberAndTheToken(t *testing.T) {
	t.Parallel()
	a := testbed.New(t).Cluster("a")[0]
	a.Put("kept")
	token := a.Token()
	a.Stop()
	a.Delete("server/tls")
	a.Delete("server/cred")
	a.Restart()
	testbed.AwaitHealthy(a)
	if a.Token() != token || !a.Has("kept") {
		t.Error("it is not the same cluster")
	}
}

func TestDataDirectoryOfANewerSkerryIsRefused(t *testing.T) {
	t.Parallel()
	a := testbed.New(t).Host("a")
	a.Write(stampFor("any"), []byte(`{"version":2}`))
	says(t, a.Refused("server"), "format version 2", "newer skerry")
}

func TestMemberRemovalKeepsQuorumAndTellsTheRemovedServer(t *testing.T) {
	t.Parallel()
	hosts := testbed.New(t).Cluster("a", "b", "c")
	a, b, c := hosts[0], hosts[1], hosts[2]
	says(t, a.Must("status"), "is healthy", "1 more server may fail", "leader", "follower", "v1.37.", "v3.7.", "iB", "mutual")
	says(t, a.Must("member", "list"), fmt.Sprint(c.IP, ":", c.PeerPort))
	says(t, a.Refused("member", "remove", "nobody", "--yes"), `no member named "nobody"`, "a, b, c")
	if r := a.Run("member", "remove", "c"); r.Code != 2 || !strings.Contains(r.Stderr, "--yes") {
		t.Errorf("with no terminal and no --yes: %+v", r)
	}

	c.Kill()
	a.Put("after-a-possible-election")
	before := a.Members()
	says(t, a.Run("status").Stdout, "NOT healthy", "No more servers may fail", "skerry member remove c")
	says(t, a.Refused("member", "remove", "b", "--yes"), "would break quorum", "start or remove c first")
	same(t, "the members", a.Members(), before)
	a.Must("member", "remove", "--yes", "c")
	testbed.AwaitHealthy(a, b)

	// A server can remove itself, leader or not.
	a.Must("member", "remove", "a", "--yes")
	says(t, a.Server.Wait().Stderr, "was removed from its cluster")
	says(t, a.Refused("server", "--cluster-init"), "was removed", "server/db/etcd")
	testbed.AwaitHealthy(b)
	says(t, b.Refused("member", "remove", "b", "--yes"), "only member")

	a.Delete("server/db/etcd")
	a.Restart()
	testbed.AwaitHealthy(a, b)
}
