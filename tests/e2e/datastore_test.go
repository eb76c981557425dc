package e2e

import (
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.uber.org/zap"

	"skerry/pkg/datadir"
	"skerry/pkg/pki"
	"skerry/tests/testbed"
	"skerry/tests/testbed/ports"
)

// external is a member of somebody else's etcd, which asks its clients for certificates.
type external struct {
	*embed.Etcd
	files         pki.Files
	client, peers url.URL
	stop          func()
}

func externalPKI(t *testing.T) pki.Files {
	t.Helper()
	files := pki.Files{Dir: datadir.Dir(t.TempDir())}
	_, err := files.Standalone("external", "127.0.0.1", time.Now())
	ok(t, err)
	return files
}

// startExternal founds an etcd, or adds a member to that of first.
func startExternal(t *testing.T, name string, files pki.Files, first *external) *external {
	t.Helper()
	e := &external{
		files:  files,
		client: url.URL{Scheme: "https", Host: fmt.Sprint("127.0.0.1:", ports.Free(t))},
		peers:  url.URL{Scheme: "http", Host: fmt.Sprint("127.0.0.1:", ports.Free(t))},
	}
	cfg := embed.NewConfig()
	cfg.Name, cfg.Dir, cfg.InitialCluster = name, filepath.Join(t.TempDir(), name), name+"="+e.peers.String()
	cfg.ListenClientUrls, cfg.AdvertiseClientUrls = []url.URL{e.client}, []url.URL{e.client}
	cfg.ListenPeerUrls, cfg.AdvertisePeerUrls = []url.URL{e.peers}, []url.URL{e.peers}
	cfg.ClientTLSInfo = transport.TLSInfo{CertFile: files.Cert(pki.EtcdServer), KeyFile: files.Key(pki.EtcdServer), TrustedCAFile: files.Trust(pki.EtcdServerCA), ClientCertAuth: true}
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	if first != nil {
		_, err := first.Server.AddMember(t.Context(), *membership.NewMember("", types.URLs{e.peers}, "", new(time.Now())))
		ok(t, err)
		cfg.ClusterState = embed.ClusterStateFlagExisting
		cfg.InitialCluster += "," + first.Config().Name + "=" + first.peers.String()
	}
	var err error
	e.Etcd, err = embed.StartEtcd(cfg)
	ok(t, err)
	e.stop = sync.OnceFunc(e.Close)
	t.Cleanup(e.stop)
	<-e.Server.ReadyNotify()
	return e
}

func (e *external) flags(more ...string) []string {
	return append([]string{
		"--datastore-endpoint", e.client.String(), "--datastore-cafile", e.files.Trust(pki.EtcdServerCA),
		"--datastore-certfile", e.files.Cert(pki.EtcdClient), "--datastore-keyfile", e.files.Key(pki.EtcdClient),
	}, more...)
}

func server(flags ...string) []string { return append([]string{"server"}, flags...) }

func TestRacingServersAgreeOnOneClusterInAnExternalEtcd(t *testing.T) {
	t.Parallel()
	store := startExternal(t, "e1", externalPKI(t), nil)
	bed := testbed.OnLoopback(t)
	a, b, c := bed.Host("a"), bed.Host("b"), bed.Host("c")
	a.Start(store.flags("--token", shortToken)...)
	b.Start(store.flags("--token", shortToken)...)
	testbed.AwaitHealthy(a, b)
	a.Put("shared")
	if a.Token() != b.Token() || !b.Has("shared") || len(a.Glob("server/db/etcd")) > 0 {
		t.Error("the servers should share one cluster, and run no member")
	}
	b.AwaitControllers("web")
	same(t, "the stamp", b.Glob("server/db/joined-*"), []string{stampFor(shortToken)})
	if stored := a.Must("etcdctl", "get", "--prefix", "/skerry/"); strings.Contains(stored, "PRIVATE KEY") || !strings.Contains(stored, "age-encryption.org") {
		t.Error("the bundle is not encrypted in the datastore")
	}
	says(t, a.Must("status", "--wait", "3m"), "e1", "leader", "mutual")

	for _, command := range [][]string{{"save"}, {"list"}, {"delete", "x"}, {"restore", "x"}} {
		says(t, a.Refused(append([]string{"etcd-snapshot"}, command...)...), "skerry doesn't manage that datastore")
	}
	says(t, a.Refused("member", "remove", "e1", "--yes"), "doesn't manage")
	says(t, c.Refused(server(store.flags()...)...), "SKERRY_TOKEN is required")
	says(t, c.Refused(server(store.flags("--token", "some other long password")...)...), "password is wrong")
	says(t, c.Refused(server(store.flags("--token", shortToken, "--node-name", "a")...)...), "running server named a")
	says(t, c.Refused("server", "--server", a.URL(), "--token", shortToken), "--datastore-endpoint")
	says(t, c.Refused(server(store.flags()[:4]...)...), "TLS with the datastore", "--datastore-certfile")

	b.Stop()
	says(t, b.Refused("server"), "external datastore")
	a.Must("member", "remove", "b", "--yes")
	testbed.AwaitHealthy(a)

	second := startExternal(t, "other", store.files, nil)
	says(t, b.Refused(server(second.flags()...)...), "holds no skerry cluster")
	c.Start(second.flags()...)
	c.AwaitReady()
	says(t, b.Refused(server(second.flags()...)...), "another cluster")

	builtin := bed.Cluster("builtin")[0]
	builtin.Stop()
	says(t, builtin.Refused(server(store.flags()...)...), "built-in etcd")
}

func TestEndpointsFollowTheExternalEtcdsMembership(t *testing.T) {
	t.Parallel()
	first := startExternal(t, "e1", externalPKI(t), nil)
	a := testbed.OnLoopback(t).Host("a")
	a.Start(first.flags()...)
	testbed.AwaitHealthy(a)
	a.Put("on-the-first")

	second := startExternal(t, "e2", first.files, first)
	testbed.Eventually(t, "the server knows the new member", func() error {
		if m := a.Status().Members; len(m) != 2 || !m[1].Healthy {
			return fmt.Errorf("it knows %+v", m)
		}
		return nil
	})
	testbed.Eventually(t, "the first member is removed", func() error {
		if !second.Server.IsMemberExist(first.Server.MemberID()) {
			return nil
		}
		_, err := second.Server.RemoveMember(t.Context(), uint64(first.Server.MemberID()))
		return err
	})
	first.stop()
	a.Put("on-the-second")

	// Its settings still name only the member that is gone.
	a.Stop()
	a.Restart()
	testbed.AwaitHealthy(a)
	if !a.Has("on-the-first") || !a.Has("on-the-second") {
		t.Error("a write is gone")
	}
}
