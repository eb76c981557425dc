package etcd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"google.golang.org/grpc"

	"skerry/pkg/datadir"
)

// ErrRemoved means that the cluster has removed this member.
var ErrRemoved = errors.New("this member was removed from the cluster")

// Member is a running etcd member.
type Member struct {
	etcd   *embed.Etcd
	server *etcdserver.EtcdServer

	stopOnce sync.Once
	stopping chan struct{}
	ended    chan struct{}
	err      error
}

// Start starts the member, and returns before it has quorum. If ctx ends first the start cannot be
// interrupted, so the member is stopped as soon as it is over.
func Start(ctx context.Context, c Config, origin Origin) (*Member, error) {
	type result struct {
		member *Member
		err    error
	}
	started := make(chan result)
	go func() {
		m, err := start(c, origin)
		select {
		case started <- result{m, err}:
		case <-ctx.Done():
			if err == nil {
				m.Stop()
			}
		}
	}()
	select {
	case r := <-started:
		return r.member, r.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func start(c Config, origin Origin) (*Member, error) {
	cfg, err := c.build(origin)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(datadir.MkdirAll(cfg.Dir), datadir.SetMode(cfg.Dir, 0o700)); err != nil {
		return nil, err
	}
	// etcd splits this option at commas and equals signs, which a path may hold.
	keyDir, err := os.Open(c.Files.Dir.TLS("etcd"))
	if err != nil {
		return nil, err
	}
	defer keyDir.Close()
	cfg.AuthToken = fmt.Sprintf("jwt,pub-key=/proc/self/fd/%[1]d/jwt.pub,priv-key=/proc/self/fd/%[1]d/jwt.key,sign-method=ES256", keyDir.Fd())

	orphans := newOrphanedWrites()
	cfg.GRPCAdditionalServerOptions = []grpc.ServerOption{grpc.ChainUnaryInterceptor(orphans.intercept)}
	e, err := embed.StartEtcd(cfg)
	if err != nil {
		return nil, fmt.Errorf("starting etcd: %w", err)
	}
	m := &Member{etcd: e, server: e.Server, stopping: make(chan struct{}), ended: make(chan struct{})}
	e.Server.GoAttach(func() { orphans.watch(e.Server) })
	e.Server.GoAttach(func() { m.limitStalls(c.Peer) })
	go m.watch()
	return m, nil
}

func (m *Member) watch() {
	defer close(m.ended)
	select {
	case <-m.server.StoppingNotify():
	case err := <-m.etcd.Err():
		m.err = fmt.Errorf("etcd stopped serving: %w", err)
	}
	switch {
	case isClosed(m.stopping):
		m.err = errStopped
	case isClosed(m.server.StoppingNotify()):
		// Learning of its removal is the one thing that makes a member stop itself.
		m.err = ErrRemoved
	}
}

var errStopped = errors.New("etcd is stopped")

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Ready is closed once the member has been part of a quorum and serves clients.
func (m *Member) Ready() <-chan struct{} { return m.server.ReadyNotify() }

// Ended is closed when the member has stopped, for the reason that Err gives.
func (m *Member) Ended() <-chan struct{} { return m.ended }

// Err says why the member ended. It is valid once Ended is closed.
func (m *Member) Err() error { return m.err }

const (
	handOverTimeout = 1500 * time.Millisecond
	drainTimeout    = 500 * time.Millisecond
)

// Stop hands leadership to another member if this one has it, and stops. When it returns the
// member's files are closed.
func (m *Member) Stop() {
	m.stopOnce.Do(func() {
		close(m.stopping)
		if isClosed(m.Ready()) {
			// etcd would wait seven seconds for each of these: for a successor that is gone,
			// and for a client that keeps a watch open.
			within(handOverTimeout, func() { _ = m.server.TryTransferLeadershipOnShutdown() })
			within(drainTimeout, m.etcd.Close)
			m.server.HardStop()
		} else {
			// Close waits for the client listener, which waits for quorum or for this.
			m.server.HardStop()
			m.etcd.Close()
		}
		<-m.ended
	})
}

// within runs f and waits for it, but no longer than limit. HardStop ends what f is waiting for.
func within(limit time.Duration, f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	select {
	case <-done:
	case <-time.After(limit):
	}
}

// attached runs f while the member's files are sure to stay open.
func (m *Member) attached(f func() error) error {
	done := make(chan error, 1)
	m.server.GoAttach(func() { done <- f() })
	select {
	case err := <-done:
		return err
	case <-m.server.StopNotify():
		return errStopped
	}
}
