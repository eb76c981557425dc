package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"skerry/pkg/bootstrap"
	"skerry/pkg/etcd"
	"skerry/pkg/supervisor"
)

const (
	retryAfter = 500 * time.Millisecond
	// quorumTimeout bounds one linearizable read.
	quorumTimeout = 2 * time.Second
	// quietWait is how long an election may take before the wait is worth a line.
	quietWait   = 3 * time.Second
	callTimeout = 10 * time.Second
)

func (s *Server) startEmbedded(ctx context.Context, fail func(error)) error {
	var err error
	switch s.action {
	case bootstrap.Found, bootstrap.FinishFound:
		err = s.found(ctx)
	case bootstrap.Join, bootstrap.Rejoin, bootstrap.FinishJoin:
		err = s.join(ctx)
	default:
		err = s.restart(ctx)
	}
	if err != nil {
		return s.explainEnd(err)
	}
	m := s.member.Load()
	s.etcdURL = s.opts.Member.ClientURL()
	if s.client, err = etcd.NewLocalClient(s.etcdURL, s.files, s.opts.Member.Log); err != nil {
		return err
	}
	if err := s.storeSealed(ctx); err != nil {
		return fmt.Errorf("storing the bundle in etcd: %w", err)
	}
	if err := s.stamp().Conclude(s.opts.Dir); err != nil {
		return err
	}
	s.tend(ctx, m)
	s.loops.Go(func() { s.watchMember(m, fail) })
	return nil
}

// runMember starts the member and waits, for as long as it takes, until it is in touch with a quorum.
func (s *Server) runMember(ctx context.Context, origin etcd.Origin) (*etcd.Member, error) {
	m, err := s.startMember(ctx, origin)
	if err != nil {
		return nil, err
	}
	return m, s.awaitQuorum(ctx, m)
}

func (s *Server) startMember(ctx context.Context, origin etcd.Origin) (*etcd.Member, error) {
	m, err := etcd.Start(ctx, s.opts.Member, origin)
	if err != nil {
		return nil, err
	}
	s.id.Store(uint64(m.ID()))
	s.member.Store(m)
	return m, nil
}

func (s *Server) awaitQuorum(ctx context.Context, m *etcd.Member) error {
	for {
		if m.WasRemoved() {
			return etcd.ErrRemoved
		}
		select {
		case <-m.Ready():
			if s.hasQuorum(ctx) {
				return nil
			}
			_ = supervisor.Sleep(ctx, retryAfter/5)
			continue
		case <-m.Ended():
			return m.Err()
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(quietWait):
		}
		if others := otherVoters(m); len(others) > 0 {
			s.waiting.Say(fmt.Sprintf("Waiting for quorum with %s; if they are gone for good, stop this server and run `skerry server --cluster-reset`", strings.Join(others, ", ")))
		}
	}
}

func otherVoters(m *etcd.Member) []string {
	var names []string
	for _, p := range m.Peers() {
		if p.ID != m.ID() && !p.Learner {
			names = append(names, p.Name)
		}
	}
	return names
}

// explainEnd records a removal, so that the next start does not try the member again.
func (s *Server) explainEnd(err error) error {
	if !errors.Is(err, etcd.ErrRemoved) {
		return err
	}
	stamp := s.stamp()
	stamp.Removed = true
	return errors.Join(bootstrap.RemovedError(string(s.opts.Dir)), stamp.Write(s.opts.Dir))
}

// storeSealed puts the bundle into etcd unless it is there, so that every snapshot is a whole cluster.
func (s *Server) storeSealed(ctx context.Context) error {
	for {
		err := s.putSealedOnce(ctx)
		if !errors.Is(err, context.DeadlineExceeded) && !isUnavailable(err) || ctx.Err() != nil {
			return err
		}
		if err := s.awaitQuorum(ctx, s.member.Load()); err != nil {
			return err
		}
	}
}

func (s *Server) putSealedOnce(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// A read first, because under the quota alarm even a transaction that would write nothing fails.
	if _, found, err := readSealed(ctx, s.client); err != nil || found {
		return err
	}
	sealed, err := s.secrets.Seal()
	if err != nil {
		return err
	}
	_, err = s.client.Txn(ctx).Then(putSealed(sealed)...).Commit()
	return err
}

func putSealed(sealed bootstrap.Sealed) []clientv3.Op {
	return []clientv3.Op{clientv3.OpPut(bootstrap.KeyringKey, string(sealed.Keyring)), clientv3.OpPut(bootstrap.BundleKey, string(sealed.Bundle))}
}

func readSealed(ctx context.Context, client *clientv3.Client) (bootstrap.Sealed, bool, error) {
	response, err := client.Get(ctx, bootstrap.KeyPrefix, clientv3.WithPrefix())
	if err != nil {
		return bootstrap.Sealed{}, false, err
	}
	keys := map[string][]byte{}
	for _, kv := range response.Kvs {
		keys[string(kv.Key)] = kv.Value
	}
	sealed, found := bootstrap.SealedIn(keys)
	return sealed, found, nil
}

// watchMember tends the member's records, says when quorum goes and returns, and reports its end.
func (s *Server) watchMember(m *etcd.Member, fail func(error)) {
	const leaderlessTicks = 4
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	leaderless := 0
	for {
		select {
		case <-s.background.Done():
			s.rememberPeers(context.Background(), m)
			return
		case <-m.Ended():
			fail(s.explainEnd(m.Err()))
			return
		case <-tick.C:
		}
		if state, err := m.State(); err != nil || state.Leader == 0 {
			if leaderless++; leaderless == leaderlessTicks {
				s.log.Warnf("This server has lost quorum with %s, and can change nothing until it returns", strings.Join(otherVoters(m), ", "))
			}
			continue
		}
		if leaderless >= leaderlessTicks {
			s.log.Info("This server has quorum again")
		}
		leaderless = 0
		s.tend(s.background, m)
	}
}
