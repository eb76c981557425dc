package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"skerry/pkg/etcd"
	"skerry/pkg/join"
	"skerry/pkg/supervisor"
	"skerry/pkg/version"
)

var errNoQuorum = errors.New("the cluster has no quorum; start its other servers, or if they are gone run `skerry server --cluster-reset` on one that has its data")

// votingMember returns the member, current with the cluster, if this server may change membership.
func (s *Server) votingMember(ctx context.Context) (*etcd.Member, error) {
	m := s.member.Load()
	switch {
	case s.store != nil:
		return nil, join.Refuse("this cluster uses an external datastore; join it with its --datastore-endpoint instead of --server")
	case m != nil && !s.hasQuorum(ctx):
		return nil, errNoQuorum
	case !s.started.Load():
		return nil, errors.New("it is still starting")
	}
	return m, nil
}

// observe finds out which members are alive. Either port will do: one closed firewall port must
// not get a live member replaced.
func (s *Server) observe(ctx context.Context, m *etcd.Member) ([]seen, error) {
	peers := m.Peers()
	members := make([]seen, len(peers))
	var wg sync.WaitGroup
	for i, p := range peers {
		wg.Go(func() { members[i] = seen{Peer: p, alive: p.ID == m.ID() || s.speaksRaft(ctx, p, m.ClusterID())} })
	}
	answers, _ := s.survey(ctx, m, peers)
	wg.Wait()
	for i := range members {
		members[i].alive = members[i].alive || answers[i] != nil
	}
	// Once the time is up, every member looks dead.
	return members, ctx.Err()
}

func (s *Server) speaksRaft(ctx context.Context, p etcd.Peer, cluster etcd.ID) bool {
	ctx, cancel := context.WithTimeout(ctx, quorumTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.URL+"/members", nil)
	if err != nil {
		return false
	}
	response, err := (&http.Transport{TLSClientConfig: s.peerTLS.Clone(), DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	return response.Header.Get("X-Etcd-Cluster-ID") == cluster.String()
}

// consider applies the rules to a candidate.
func (s *Server) consider(ctx context.Context, c join.Candidate) (*etcd.Member, []etcd.Peer, join.Welcome, error) {
	welcome := join.Welcome{ClusterID: s.secrets.Bundle.ClusterID, Generation: s.Generation()}
	if err := checkCandidate(c, version.Current()); err != nil {
		return nil, nil, welcome, err
	}
	m, err := s.votingMember(ctx)
	if err != nil {
		return nil, nil, welcome, err
	}
	if s.opts.CheckName != nil {
		if err := s.opts.CheckName(ctx, c.Name); err != nil {
			return nil, nil, welcome, err
		}
	}
	members, err := s.observe(ctx, m)
	if err != nil {
		return nil, nil, welcome, err
	}
	for _, member := range members {
		if member.alive && !member.Learner {
			welcome.Live = append(welcome.Live, member.URL)
		}
	}
	remove, err := makeWay(c, members)
	return m, remove, welcome, err
}

// Check implements join.Cluster.
func (s *Server) Check(ctx context.Context, c join.Candidate) (join.Welcome, error) {
	_, _, welcome, err := s.consider(ctx, c)
	if err != nil {
		return join.Welcome{}, err
	}
	return welcome, join.CallBack(ctx, c)
}

func (s *Server) lockMembership(ctx context.Context) (unlock func(), err error) {
	select {
	case s.changing <- struct{}{}:
		return func() { <-s.changing }, nil
	case <-ctx.Done():
		return nil, errors.New("another change of membership is under way")
	}
}

// Add implements join.Cluster.
func (s *Server) Add(ctx context.Context, c join.Candidate) (join.Welcome, error) {
	unlock, err := s.lockMembership(ctx)
	if err != nil {
		return join.Welcome{}, err
	}
	defer unlock()
	m, remove, welcome, err := s.consider(ctx, c)
	if err != nil {
		return join.Welcome{}, err
	}
	for _, p := range remove {
		s.log.Infof("Removing the member %s, which does not answer, to make way for %s", p.Name, c.Name)
		if err := s.removeMember(ctx, m, p.ID); err != nil {
			return join.Welcome{}, err
		}
	}
	if !slices.ContainsFunc(m.Peers(), func(p etcd.Peer) bool { return p.ID == c.ID }) {
		// The entry comes first, or another server could take the learner for dead.
		if err := s.register(ctx, c.Server); err != nil {
			return join.Welcome{}, err
		}
		if err := whenSettled(ctx, func() error { return m.AddLearner(ctx, etcd.Peer{ID: c.ID, Name: c.Name, URL: c.PeerURL}) }); err != nil {
			return join.Welcome{}, err
		}
	}
	welcome.Peers = m.Peers()
	return welcome, nil
}

// whenSettled repeats a membership change that etcd refuses only because a member connected
// less than five seconds ago.
func whenSettled(ctx context.Context, change func() error) error {
	for {
		err := change()
		if !errors.Is(err, etcd.ErrUnsettled) || supervisor.Sleep(ctx, 250*time.Millisecond) != nil {
			return err
		}
	}
}

// Promote implements join.Cluster.
func (s *Server) Promote(ctx context.Context, id etcd.ID) error {
	m, err := s.votingMember(ctx)
	if err != nil {
		return err
	}
	p, found := findPeer(m, id)
	switch {
	case !found:
		return etcd.ErrNoSuchMember
	case !p.Learner:
		return nil
	}
	if err := m.Promote(ctx, id); err != nil {
		return err
	}
	s.log.Infof("The server %s has joined", p.Name)
	s.rememberPeers(ctx, m)
	return nil
}

// Withdraw implements join.Cluster.
func (s *Server) Withdraw(ctx context.Context, id etcd.ID) error {
	m, err := s.votingMember(ctx)
	if err != nil {
		return err
	}
	if p, found := findPeer(m, id); found && !p.Learner {
		return join.Refuse("%s votes, and leaves only by `skerry member remove`", p.Name)
	}
	return s.removeMember(ctx, m, id)
}

func findPeer(m *etcd.Member, id etcd.ID) (etcd.Peer, bool) {
	peers := m.Peers()
	if at := slices.IndexFunc(peers, func(p etcd.Peer) bool { return p.ID == id }); at >= 0 {
		return peers[at], true
	}
	return etcd.Peer{}, false
}

func (s *Server) removeMember(ctx context.Context, m *etcd.Member, id etcd.ID) error {
	if _, found := findPeer(m, id); found {
		if err := whenSettled(ctx, func() error { return m.Remove(ctx, id) }); err != nil {
			return fmt.Errorf("removing the member: %w", err)
		}
	}
	s.rememberPeers(ctx, m)
	// Removing the leader brings an election, and an entry that outlives its member is harmless.
	ctx, cancel := context.WithTimeout(ctx, 2*quorumTimeout)
	defer cancel()
	_ = s.unregister(ctx, id)
	return nil
}
