package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	etcdutl "go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"skerry/pkg/snapshot"
	"skerry/tests/testbed"
)

func snapshots(t *testing.T, h *testbed.Host, args ...string) (list []snapshot.Info) {
	t.Helper()
	ok(t, json.Unmarshal([]byte(h.Must(append([]string{"etcd-snapshot", "-o", "json"}, args...)...)), &list))
	return list
}

// carry saves a snapshot where every host can read it.
func carry(t *testing.T, h *testbed.Host, args ...string) string {
	t.Helper()
	dir := t.TempDir()
	return filepath.Join(dir, snapshots(t, h, append([]string{"save", "--dir", dir}, args...)...)[0].Name)
}

func revisionOf(t *testing.T, h *testbed.Host) int64 {
	t.Helper()
	list, err := h.Kube().CoreV1().Secrets("default").List(t.Context(), metav1.ListOptions{})
	ok(t, err)
	revision, err := strconv.ParseInt(list.ResourceVersion, 10, 64)
	ok(t, err)
	return revision
}

func TestSnapshotsAreSavedListedAndDeleted(t *testing.T) {
	t.Parallel()
	a := testbed.New(t).Cluster("a")[0]
	says(t, a.Must("etcd-snapshot", "ls", "-o", "json"), "[]")
	before := revisionOf(t, a)
	plain := snapshots(t, a, "save")[0]
	packed := snapshots(t, a, "save", "--name", "nightly", "--etcd-snapshot-compress")[0]
	if !regexp.MustCompile(`^on-demand-a-\d{10}$`).MatchString(plain.Name) || !regexp.MustCompile(`^nightly-a-\d{10}\.zip$`).MatchString(packed.Name) ||
		plain.Location != "file://"+a.DataDir+"/server/db/snapshots/"+plain.Name || packed.Size >= plain.Size || packed.Revision < plain.Revision || plain.Revision < before {
		t.Errorf("saved %+v and %+v, at the revision %d", plain, packed, before)
	}

	file := a.Path("server/db/snapshots/" + plain.Name)
	tool := etcdutl.NewV3(zap.NewNop())
	if status, err := tool.Status(file); err != nil || status.Revision != plain.Revision {
		t.Errorf("etcdutl reads %+v, %v", status, err)
	}
	ok(t, tool.Restore(etcdutl.RestoreConfig{
		SnapshotPath: file, Name: "x", OutputDataDir: filepath.Join(t.TempDir(), "x"), PeerURLs: []string{"http://127.0.0.1:1"}, InitialCluster: "x=http://127.0.0.1:1",
	}))

	a.Write("server/db/snapshots/notes.txt", []byte("not ours"))
	says(t, a.Refused("etcd-snapshot", "save", "--dir", a.DataDir), "is the data directory")
	says(t, a.Must("status", "--wait", "3m"), "Newest snapshot on this host: ")
	a.Stop()
	if list := snapshots(t, a, "list"); len(list) != 2 {
		t.Errorf("listed %+v", list)
	}
	says(t, a.Refused("etcd-snapshot", "save"), "does not answer")
	says(t, a.Refused("etcd-snapshot", "delete", "notes.txt", "--yes"), "not named like a snapshot")
	says(t, a.Refused("etcd-snapshot", "delete", plain.Name, "missing", "--yes"), `"missing"`)
	a.Must("etcd-snapshot", "delete", plain.Name, "--yes")
	same(t, "the snapshots", snapshots(t, a, "list"), []snapshot.Info{packed})
}

func TestRestoreFromABadFileOrWithTheWrongTokenMovesNothing(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	a, empty := bed.Cluster("a")[0], bed.Host("empty")
	token, plain, packed := a.Token(), carry(t, a), carry(t, a, "--etcd-snapshot-compress")
	says(t, empty.Refused("etcd-snapshot", "restore", plain, "--token", token), "still running, with quorum, on a", "--force")
	fromTomorrow := filepath.Join(t.TempDir(), "taken-by-etcdctl")
	a.Must("etcdctl", "put", "/skerry/snapshot-time", fmt.Sprintf(`{"version":1,"time":%q}`, time.Now().Add(24*time.Hour).Format(time.RFC3339)))
	a.Must("etcdctl", "snapshot", "save", fromTomorrow)
	says(t, a.Refused("etcd-snapshot", "restore", plain, "--yes"), "in use by another skerry")
	a.Stop()

	changed := func(path, name string, change func([]byte) []byte) string {
		data, err := os.ReadFile(path)
		ok(t, err)
		out := filepath.Join(t.TempDir(), name)
		ok(t, os.WriteFile(out, change(data), 0o600))
		return out
	}
	cut := func(data []byte) []byte { return data[:len(data)/2] }
	flip := func(data []byte) []byte { data[len(data)/2] ^= 1; return data }
	for _, h := range []*testbed.Host{a, empty} {
		for _, c := range []struct{ file, token, message string }{
			{plain, "not the token of this cluster", "token does not open"},
			{packed, "not the token of this cluster", "token does not open"},
			{plain, "K10" + strings.Repeat("ab", 32) + "::server:" + passwordOf(token), "token does not open"},
			{changed(plain, "s", cut), token, "truncated or altered"},
			{changed(plain, "s", flip), token, "truncated or altered"},
			{changed(packed, "s", cut), token, "truncated or altered"},
			{changed(packed, "s", flip), token, "truncated or altered"},
			{changed(plain, "s", func([]byte) []byte { return []byte("<html>Not found</html>") }), token, "not an etcd snapshot"},
			{fromTomorrow, token, "clock"},
			{"no-such-snapshot", token, "no snapshot file"},
		} {
			says(t, h.Refused("etcd-snapshot", "restore", c.file, "--token", c.token, "--yes"), c.message)
		}
	}
	says(t, empty.Refused("etcd-snapshot", "restore", plain), "--token")
	says(t, empty.Refused("server", "--cluster-reset"), "no etcd member")
}

func TestSnapshotAndTokenRestoreTheClusterOnAnotherMachine(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	old := bed.Cluster("a", "b")
	a, b := old[0], old[1]
	a.Put("kept")
	accountToken := strings.TrimSpace(a.Must("kubectl", "create", "token", "default"))
	token, kubeconfig, clusterID := a.Token(), a.Read(a.Kubeconfig), a.Status().ClusterID
	// The digits of this name would be a Unix time in the future.
	file := filepath.Join(t.TempDir(), "etcd-prod-2099122509")
	ok(t, os.Rename(carry(t, b, "--etcd-snapshot-compress"), file))
	a.Kill()
	b.Kill()

	z := bed.Host("z")
	says(t, z.Must("etcd-snapshot", "restore", file, "--token", passwordOf(token)), "Restored", "skerry server", "a, b")
	z.Start()
	testbed.AwaitHealthy(z)
	if z.Token() != token || z.Status().ClusterID != clusterID || !z.Has("kept") {
		t.Error("it is not the same cluster")
	}
	_, err := z.Client(z.ConfigFrom(kubeconfig)).CoreV1().Secrets("default").Get(t.Context(), "kept", metav1.GetOptions{})
	ok(t, err)
	says(t, z.Must("kubectl", "--kubeconfig=/dev/null", "--server", z.URL(), "--certificate-authority", z.DataDir+"/server/tls/server-ca.crt",
		"--token", accountToken, "auth", "whoami"), "system:serviceaccount:default:default")
	z.AwaitControllers("web")

	// An old server comes back the way that the restore said.
	b.Delete("server/db/etcd")
	b.Join(z)
	testbed.AwaitHealthy(z, b)
}

func TestWatchFromBeforeARestoreIsToldToListAgain(t *testing.T) {
	t.Parallel()
	a := testbed.New(t).Cluster("a")[0]
	a.Put("before")
	name := snapshots(t, a, "save")[0].Name
	// The second round goes back to the same snapshot, from revisions far above its own.
	for round, restore := range [][]string{
		{"etcd-snapshot", "restore", name, "--yes"},
		{"server", "--cluster-reset", "--cluster-reset-restore-path", a.DataDir + "/server/db/snapshots/" + name},
	} {
		a.Put("after")
		seen := revisionOf(t, a)
		a.Stop()
		if r := a.Run("etcd-snapshot", "restore", name); r.Code != 2 || !strings.Contains(r.Stderr, "--yes") {
			t.Errorf("with no terminal and no --yes: %+v", r)
		}
		a.Must(restore...)
		a.Restart()
		testbed.AwaitHealthy(a)

		if now := revisionOf(t, a); now <= seen || !a.Has("before") || a.Has("after") {
			t.Fatalf("the revision went from %d to %d, or the data is not the snapshot's", seen, now)
		}
		w, err := a.Kube().CoreV1().Secrets("default").Watch(t.Context(), metav1.ListOptions{ResourceVersion: fmt.Sprint(seen), TimeoutSeconds: new(int64(60))})
		if err == nil {
			if event := <-w.ResultChan(); event.Type == watch.Error {
				err = apierrors.FromObject(event.Object)
			}
			w.Stop()
		}
		if !apierrors.IsResourceExpired(err) {
			t.Errorf("the old watch got %v", err)
		}
		if kept := a.Glob("server/db/etcd-replaced-*/member/snap/db"); len(kept) != round+1 {
			t.Errorf("the replaced data should be kept, and found %v", kept)
		}
	}
}

// Each step of the swap is also cut off in turn by the snapshot package's own test.
func TestRestoreKilledHalfWayLeavesTheOldDataOrTheNew(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	other := bed.Cluster("other")[0]
	other.Put("new")
	file, newToken := carry(t, other), other.Token()
	other.Stop()
	a := bed.Cluster("a")[0]
	a.Put("old")
	oldToken := a.Token()

	for _, sign := range []string{"server/db/staging/etcd", "server/db/unfinished.json"} {
		a.Stop()
		restore := a.Skerry("etcd-snapshot", "restore", file, "--token", newToken, "--yes")
		for deadline := time.Now().Add(testbed.Patience); restore.Running() && time.Now().Before(deadline); {
			if _, err := os.Stat(a.Path(sign)); err == nil {
				break
			}
		}
		restore.Kill()
		a.Restart()
		testbed.AwaitHealthy(a)
		isOld := a.Has("old") && !a.Has("new") && a.Token() == oldToken
		isNew := a.Has("new") && !a.Has("old") && a.Token() == newToken
		if !isNew && (!isOld || sign == "server/db/unfinished.json") {
			t.Fatalf("after a kill at %s, the data is a mix or a committed restore was dropped", sign)
		}
		same(t, "what the restore left", a.Glob("server/db/staging"), nil)
	}
}

func TestResetAfterAKillUnderLoadKeepsEveryAcknowledgedWrite(t *testing.T) {
	t.Parallel()
	for _, names := range [][]string{{"a"}, {"a", "b"}} {
		hosts := testbed.New(t).Cluster(names...)
		survivor := hosts[len(hosts)-1]
		load := testbed.StartLoad(hosts...)
		load.AwaitWrites(survivor, 100, time.Time{})
		for _, h := range hosts {
			h.Kill()
		}
		load.Stop()
		says(t, survivor.Must("server", "--cluster-reset"), "Reset the cluster")
		survivor.Restart()
		testbed.AwaitHealthy(survivor)
		same(t, "lost writes", load.Lost(survivor), nil)
		survivor.Stop()
	}
}
