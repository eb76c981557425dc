package snapshot

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.uber.org/zap"
	"pgregory.net/rapid"

	"skerry/pkg/bootstrap"
	"skerry/pkg/config"
	"skerry/pkg/datadir"
	"skerry/pkg/etcd"
	"skerry/pkg/pki"
	"skerry/pkg/token"
	"skerry/tests/fixture"
	"skerry/tests/seeded"
)

var ok = fixture.OK

// withEtcd runs a real member that listens nowhere.
func withEtcd(dir string, use func(*etcdserver.EtcdServer)) {
	cfg := embed.NewConfig()
	cfg.Dir, cfg.ListenClientUrls, cfg.ListenPeerUrls, cfg.TickMs, cfg.ElectionMs = dir, nil, nil, 10, 50
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	e := fixture.Must(embed.StartEtcd(cfg))
	defer e.Close()
	<-e.Server.ReadyNotify()
	use(e.Server)
}

// newSnapshot returns a request to restore a new cluster's snapshot onto an empty host.
func newSnapshot(t testing.TB, fill func(*etcdserver.EtcdServer)) (Request, bootstrap.Secrets) {
	t.Helper()
	secrets := fixture.Secrets(t)
	sealed, member, path := fixture.Must(secrets.Seal()), t.TempDir(), filepath.Join(t.TempDir(), "snapshot")
	withEtcd(member, func(s *etcdserver.EtcdServer) {
		for key, value := range map[string][]byte{bootstrap.KeyringKey: sealed.Keyring, bootstrap.BundleKey: sealed.Bundle, "/cluster": []byte(secrets.Bundle.ClusterID)} {
			fixture.Must(s.Put(t.Context(), &pb.PutRequest{Key: []byte(key), Value: value}))
		}
		fill(s)
	})
	ok(t, writeNew(path, func(w io.Writer) error {
		return etcd.SnapshotStopped(t.Context(), member, t.TempDir(), w, zap.NewNop())
	}))
	return Request{
		Dir: datadir.Dir(filepath.Join(t.TempDir(), "data")), Path: path, Token: secrets.Token(),
		Self: etcd.Peer{Name: "a", URL: "https://127.0.0.1:1"}, Log: zap.NewNop(), Now: time.Now(),
	}, secrets
}

func nothing(*etcdserver.EtcdServer) {}

func TestSwapCutOffAfterAnyMoveEndsWithTheNewDataAndKeepsTheOld(t *testing.T) {
	old, oldSecrets := newSnapshot(t, nothing)
	fresh, secrets := newSnapshot(t, nothing)
	clusterIn := func(member string) string {
		return string(fixture.Must(etcd.ReadPrefix(etcd.DBFile(member), "/cluster"))["/cluster"])
	}
	for done, all := 0, 1; done <= all; done++ {
		dir := datadir.Dir(t.TempDir())
		old.Dir, fresh.Dir = dir, dir
		fixture.Must(Restore(t.Context(), old))
		ok(t, datadir.MkdirAll(dir.Staging()))
		outcome := fixture.Must(fresh.stage(t.Context(), bootstrap.State{}))
		work := bootstrap.Unfinished{Work: bootstrap.Restoring, Began: time.Now(), TokenDigest: fresh.Token.Digest(), Generation: outcome.Revision}
		ok(t, datadir.WriteRecord(dir.Unfinished(), work))
		moves := fixture.Must(swapMoves(dir, work, secrets))
		for _, m := range moves[:done] {
			ok(t, datadir.Move(m.from, m.to))
		}
		all = len(moves)

		state := fixture.Must(bootstrap.ReadState(dir))
		if action, err := bootstrap.Decide(state.Disk(), bootstrap.Asked{}); action != bootstrap.FinishRestore {
			t.Fatalf("after %d moves a server would %s: %v", done, action, err)
		}
		ok(t, FinishRestore(dir, *state.Unfinished))
		state = fixture.Must(bootstrap.ReadState(dir))
		id := secrets.Bundle.ClusterID
		if state.Unfinished != nil || state.Stamp.ClusterID != id || state.Secrets.Bundle.ClusterID != id || clusterIn(dir.Etcd()) != id {
			t.Fatalf("after %d moves the result is a mix", done)
		}
		ok(t, pki.Files{Dir: dir}.CheckAgainst(secrets.Bundle.Roots))
		keptToken := fixture.Must(config.ReadToken(filepath.Join(dir.ReplacedSecrets(work.Began), "token"), token.Server))
		if clusterIn(dir.ReplacedEtcd(work.Began)) != oldSecrets.Bundle.ClusterID || !oldSecrets.Accepts(keptToken) {
			t.Fatalf("after %d moves the old cluster was not kept", done)
		}
	}
}

func TestRestoredMemberIsAheadCompactedNewAndFreeOfAlarms(t *testing.T) {
	req, _ := newSnapshot(t, func(s *etcdserver.EtcdServer) {
		fixture.Must(s.Alarm(t.Context(), &pb.AlarmRequest{Action: pb.AlarmRequest_ACTIVATE, MemberID: uint64(s.MemberID()), Alarm: pb.AlarmType_NOSPACE}))
	})
	var lastID string
	var lastRevision int64
	for range 2 {
		outcome := fixture.Must(Restore(t.Context(), req))
		withEtcd(req.Dir.Etcd(), func(s *etcdserver.EtcdServer) {
			put, err := s.Put(t.Context(), &pb.PutRequest{Key: []byte("k")})
			ok(t, err)
			_, err = s.Range(t.Context(), &pb.RangeRequest{Key: []byte("k"), Revision: outcome.Revision - 1})
			if put.Header.Revision != outcome.Revision+1 || outcome.Revision <= lastRevision || !strings.Contains(fmt.Sprint(err), "compacted") || s.Cluster().ID().String() == lastID {
				t.Errorf("the revision is %d after %d, an old read gives %v, and the ID is %s after %s", put.Header.Revision, lastRevision, err, s.Cluster().ID(), lastID)
			}
			lastID, lastRevision = s.Cluster().ID().String(), put.Header.Revision
		})
		req.Now = req.Now.Add(time.Second)
	}
}

func TestRevisionNeverGoesBack(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.Int64Range(0, 1<<53), 3, 3).Draw(t, "clock, snapshot and local")
		if got := restoredRevision(time.UnixMicro(values[0]), values[1], values[2]); got < values[0] || got-max(values[1], values[2]) < 1e9 {
			t.Fatalf("got %d", got)
		}
	})
}

func TestOversizedAndStrangeFilesAreRefusedAndLeaveNothing(t *testing.T) {
	archive := func(headers ...zip.FileHeader) string {
		path := filepath.Join(t.TempDir(), "s.zip")
		ok(t, writeNew(path, func(w io.Writer) error {
			z := zip.NewWriter(w)
			for _, h := range headers {
				fixture.Must(fixture.Must(z.CreateRaw(&h)).Write([]byte("data")))
			}
			return z.Close()
		}))
		return path
	}
	sparse := filepath.Join(t.TempDir(), "sparse")
	ok(t, errors.Join(os.WriteFile(sparse, nil, 0o600), os.Truncate(sparse, MaxSize+1)))
	for path, want := range map[string]string{
		sparse: "16 GiB",
		archive(zip.FileHeader{Name: "s", CompressedSize64: 4, UncompressedSize64: MaxSize + 1}): "16 GiB",
		archive(zip.FileHeader{Name: "s", CompressedSize64: 4, UncompressedSize64: 1}):           "truncated or altered",
		archive(zip.FileHeader{Name: "../../s", CompressedSize64: 4, UncompressedSize64: 4}):     "plain name",
		archive(zip.FileHeader{Name: "a"}, zip.FileHeader{Name: "b"}):                            "one file",
	} {
		dir := filepath.Join(t.TempDir(), "data")
		_, err := Restore(t.Context(), Request{Dir: datadir.Dir(dir), Path: path, Token: fixture.Must(token.Parse("t")), Now: time.Now()})
		if !strings.Contains(fmt.Sprint(err), want) || datadir.Exists(dir) {
			t.Errorf("got %v, want %s and no data directory", err, want)
		}
	}
}

func opener(path string, wrap func(io.Reader) io.Reader) func(context.Context) (io.ReadCloser, int64, error) {
	return func(context.Context) (io.ReadCloser, int64, error) {
		f := fixture.Must(os.Open(path))
		return struct {
			io.Reader
			io.Closer
		}{wrap(f), f}, fixture.Must(f.Stat()).Size(), nil
	}
}

func whole(r io.Reader) io.Reader { return r }

func TestSaveThatBreaksOffLeavesNoFileAndTwoInASecondKeepBoth(t *testing.T) {
	req, _ := newSnapshot(t, nothing)
	store := Store{Dir: t.TempDir()}
	for _, broken := range []func(io.Reader) io.Reader{
		func(r io.Reader) io.Reader { return io.LimitReader(r, 10_000) },
		func(r io.Reader) io.Reader {
			return io.MultiReader(io.LimitReader(r, 10_000), iotest.ErrReader(io.ErrUnexpectedEOF))
		},
	} {
		if _, err := store.Save(t.Context(), SaveRequest{Name: "s", Node: "a", Open: opener(req.Path, broken)}); err == nil || len(fixture.Must(os.ReadDir(store.Dir))) > 0 {
			t.Errorf("got %v, and the files %v", err, fixture.Must(os.ReadDir(store.Dir)))
		}
	}
	for range 2 {
		fixture.Must(store.Save(t.Context(), SaveRequest{Name: "s", Node: "a", Open: opener(req.Path, whole)}))
	}
	if list := fixture.Must(store.List()); len(list) != 2 {
		t.Errorf("listed %+v", list)
	}
}

// BenchmarkSaveAndRestore shows that a snapshot is streamed. What a restore adds with size is
// bbolt's table of pages, which it builds whenever it opens a database for writing.
func BenchmarkSaveAndRestore(b *testing.B) {
	for _, megabytes := range []int{32, 512} {
		req, _ := newSnapshot(b, func(s *etcdserver.EtcdServer) {
			for i := range megabytes {
				fixture.Must(s.Put(b.Context(), &pb.PutRequest{Key: fmt.Append(nil, "/filler/", i), Value: make([]byte, 1<<20)}))
			}
		})
		source := req.Path
		b.Run(fmt.Sprint(megabytes, "MiB"), func(b *testing.B) {
			for b.Loop() {
				store := Store{Dir: b.TempDir()}
				reportPeakHeap(b, "save", func() {
					info := fixture.Must(store.Save(b.Context(), SaveRequest{Name: "s", Node: "a", Compress: true, Open: opener(source, whole)}))
					req.Dir, req.Path = datadir.Dir(b.TempDir()), fixture.Must(store.Find(info.Name))
				})
				reportPeakHeap(b, "restore", func() { fixture.Must(Restore(b.Context(), req)) })
			}
		})
	}
}

// reportPeakHeap reports by how much the live heap rises during work, by collecting all the time.
func reportPeakHeap(b *testing.B, name string, work func()) {
	heap := func() float64 {
		runtime.GC()
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)
		return float64(live[0].Value.Uint64()) / (1 << 20)
	}
	heap() // pools empty only at the second collection
	before, peak, done := heap(), 0.0, make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	for {
		select {
		case <-time.After(time.Millisecond):
			peak = max(peak, heap()-before)
		case <-done:
			if b.ReportMetric(peak, name+"-heap-MiB"); peak > 32 {
				b.Errorf("the %s took %.0f MiB of heap", name, peak)
			}
			return
		}
	}
}
