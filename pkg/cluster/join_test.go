package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"skerry/pkg/config"
	"skerry/pkg/datadir"
	"skerry/pkg/etcd"
	"skerry/pkg/front"
	"skerry/pkg/join"
	"skerry/pkg/logging"
	"skerry/pkg/pki"
	"skerry/pkg/token"
	"skerry/tests/fixture"
	"skerry/tests/testbed/ports"
)

// These tests run real members in process, where a fault can be put between two steps.

type noKubernetes struct{}

func (noKubernetes) APIReady() bool                   { return true }
func (noKubernetes) ControllersReady() bool           { return true }
func (noKubernetes) Authenticates(*http.Request) bool { return false }

var ok = fixture.OK

// start runs a server, with its routes served through wrap. It joins via, if that is not nil.
func start(t *testing.T, name string, via *Server, wrap func(*Server) join.Cluster) *Server {
	t.Helper()
	values, err := config.Load(config.Input{Flags: []config.Flag{{Name: "config", Value: os.DevNull}, {Name: "node-name", Value: name}}, Getenv: func(string) string { return "" }})
	ok(t, err)
	defaults, err := values.Server()
	ok(t, err)
	dir, addr, logs := datadir.Dir(filepath.Join(t.TempDir(), name)), fmt.Sprint("127.0.0.1:", ports.Free(t)), logging.New(t.Output(), logging.Text, false)
	opts := Options{
		Dir: dir, Wishes: defaults.Wishes, URL: "https://" + addr, Kubernetes: noKubernetes{}, Log: logs.For(name),
		Member: etcd.Config{
			Name: name, Files: pki.Files{Dir: dir}, ClientPort: ports.Free(t), Log: zap.NewNop(),
			Peer: netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), ports.Free(t)),
		},
	}
	if via != nil {
		opts.Token, opts.JoinURLs = via.secrets.Token(), []string{via.opts.URL}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	s := New(opts)
	ok(t, s.Prepare(ctx))
	routes, err := join.NewHandler(wrap(s), nil, s.secrets)
	ok(t, err)
	cert, err := s.files.Load(pki.Serving)
	ok(t, err)
	port := &front.Front{Routes: routes, Log: logging.New(io.Discard, logging.Text, false).Std("port")}
	fail := func(err error) { t.Errorf("%s: %v", name, err) }
	ok(t, port.Listen(addr, cert, fail))
	t.Cleanup(func() { ok(t, errors.Join(port.Close(context.Background()), s.Stop(context.Background()))) })
	ok(t, s.Start(ctx, fail))
	return s
}

func plain(s *Server) join.Cluster { return s }

// lossy carries out the first add and the first promotion, and then hangs up without a reply.
type lossy struct {
	*Server
	adds, promotions atomic.Int32
	added            atomic.Uint64
}

func (l *lossy) Add(ctx context.Context, c join.Candidate) (join.Welcome, error) {
	welcome, err := l.Server.Add(ctx, c)
	if err == nil && l.adds.Add(1) == 1 {
		l.added.Store(uint64(c.ID))
		panic(http.ErrAbortHandler)
	}
	return welcome, err
}

func (l *lossy) Promote(ctx context.Context, id etcd.ID) error {
	err := l.Server.Promote(ctx, id)
	if err == nil && l.promotions.Add(1) == 1 {
		panic(http.ErrAbortHandler)
	}
	return err
}

func TestRetryAfterALostReplySeesThatItTookEffect(t *testing.T) {
	t.Parallel()
	faulty := &lossy{}
	a := start(t, "a", nil, func(s *Server) join.Cluster { faulty.Server = s; return faulty })
	b := start(t, "b", a, plain)

	if faulty.adds.Load() != 2 || b.ID() != etcd.ID(faulty.added.Load()) {
		t.Errorf("after %d adds the joiner is %s, and the lost one added %x", faulty.adds.Load(), b.ID(), faulty.added.Load())
	}
	ok(t, b.peers.At(a.opts.URL).Promote(t.Context(), b.ID()))
	if report := a.Status(t.Context()); !report.Healthy || len(report.Members) != 2 {
		t.Errorf("got %+v", report)
	}
	if err := b.peers.At(a.opts.URL).Withdraw(t.Context(), b.ID()); !join.IsRefusal(err) {
		t.Errorf("withdrawing a voter: %v", err)
	}
}

func TestJoinerThatMeetsTheLoginLimitWaitsAndJoins(t *testing.T) {
	t.Parallel()
	a := start(t, "a", nil, plain)
	guesser, err := join.Login(t.Context(), a.opts.URL, token.Full(a.secrets.Bundle.CACerts(), token.Server, "guess"), time.Now)
	ok(t, err)
	for guesses := 0; ; guesses++ {
		if _, err := guesser.Secrets(t.Context()); !join.IsRefusal(err) {
			break
		}
		if guesses > 100 {
			t.Fatal("there is no limit")
		}
	}
	if b := start(t, "b", a, plain); len(b.Status(t.Context()).Members) != 2 {
		t.Error("b is not a member")
	}
}
