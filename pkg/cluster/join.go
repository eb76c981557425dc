package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"skerry/pkg/bootstrap"
	"skerry/pkg/etcd"
	"skerry/pkg/join"
	"skerry/pkg/supervisor"
	"skerry/pkg/version"
)

const (
	// contactTimeout is how long a learner waits to hear from the leader before it withdraws,
	// so that it does not hold up other joiners.
	contactTimeout = 30 * time.Second
	promotePause   = 100 * time.Millisecond
)

// joinURLs lists the servers to ask: those given, those of the first attempt, and known peers.
func (s *Server) joinURLs() []string {
	urls := slices.Clone(s.opts.JoinURLs)
	if s.state.Unfinished != nil {
		urls = append(urls, s.state.Unfinished.Servers...)
	}
	for _, p := range s.state.Peers {
		urls = append(urls, p.URL)
	}
	var unique []string
	for _, url := range urls {
		if !slices.Contains(unique, url) {
			unique = append(unique, url)
		}
	}
	return unique
}

func (s *Server) candidate(id etcd.ID) join.Candidate {
	return join.Candidate{
		Server:  bootstrap.Server{ID: id, Name: s.Name(), URL: s.opts.URL},
		PeerURL: s.opts.Member.PeerURL(), Versions: version.Current(),
	}
}

// persist calls try with each URL in turn, round after round, until one succeeds or a round
// ends with a refusal.
func (s *Server) persist(ctx context.Context, try func(url string) error) error {
	for round := 0; ; round++ {
		var refusal error
		for _, url := range s.joinURLs() {
			err := try(url)
			switch {
			case err == nil:
				return nil
			case ctx.Err() != nil:
				return context.Cause(ctx)
			case join.IsRefusal(err) && refusal == nil:
				refusal = err
			case !join.IsRefusal(err):
				s.waiting.Say(fmt.Sprintf("Waiting for %s: %v", url, err))
			}
		}
		if refusal != nil {
			return refusal
		}
		if err := supervisor.Sleep(ctx, min(retryAfter*time.Duration(round/4+1), 2*time.Second)); err != nil {
			return err
		}
	}
}

// prepareJoin gets the secrets from a server that has proved itself and found no fault with this one.
func (s *Server) prepareJoin(ctx context.Context) error {
	work := s.state.Unfinished
	if work != nil && s.state.Secrets != nil {
		if !work.MayVote && s.state.Stamp == nil && !s.opts.Token.IsZero() && !s.state.Secrets.Accepts(s.opts.Token) {
			return fmt.Errorf("%s holds an unfinished join through %s, and the token is not that cluster's; "+
				"give that cluster's token to finish it, or move the directory away to join another", s.opts.Dir, strings.Join(work.Servers, ", "))
		}
		// Nobody is asked: this server may already be one of two voters, and the other has no
		// quorum without it.
		s.log.Info("Finishing a join that was cut off")
		s.generation.Store(work.Generation)
		if err := s.adopt(*s.state.Secrets); err != nil {
			return err
		}
		s.warnOfStrangeToken()
		return nil
	}
	t, err := s.knownToken()
	if err != nil {
		return err
	}
	if s.action == bootstrap.Rejoin {
		s.log.Warnf("The etcd data in %s is gone, so this server joins its cluster again; if no other server is left, restore a snapshot instead", s.opts.Dir)
	}
	err = s.persist(ctx, func(url string) error {
		client, err := join.Login(ctx, url, t, time.Now)
		if err != nil {
			return err
		}
		welcome, err := client.CheckFromPeerPort(ctx, s.candidate(etcd.NewID()))
		if err != nil {
			return err
		}
		s.generation.Store(welcome.Generation)
		secrets, err := client.Secrets(ctx)
		if err != nil {
			return err
		}
		return s.adopt(secrets)
	})
	if err != nil {
		return err
	}
	s.warnOfStrangeToken()
	// Before the record, under which whatever is in the member's directory may be deleted.
	if err := s.setMemberAside(); err != nil {
		return err
	}
	s.log.Debug("Join: the cluster has accepted this server, and sent its secrets")
	return s.begin(bootstrap.Unfinished{
		Work: bootstrap.Joining, Began: time.Now(), TokenDigest: s.tokenDigest(), Generation: s.Generation(), Servers: s.joinURLs(),
	})
}

func (s *Server) setMemberAside() error {
	if !etcd.HasRemains(s.opts.Dir.Etcd()) {
		return nil
	}
	aside := s.opts.Dir.ReplacedEtcd(time.Now())
	s.log.Warnf("Keeping what is left of the old member in %s", aside)
	return etcd.MoveMember(s.opts.Dir.Etcd(), aside)
}

// join makes attempts until this server votes.
func (s *Server) join(ctx context.Context) error {
	s.log.Infof("Joining the cluster as %s", s.Name())
	for {
		err := s.attemptJoin(ctx)
		if err == nil || ctx.Err() != nil || join.IsRefusal(err) {
			return err
		}
		s.log.Warnf("This attempt to join failed, and another begins: %v", err)
		if m := s.member.Swap(nil); m != nil {
			m.Stop()
		}
		if errors.Is(err, etcd.ErrRemoved) || errors.Is(err, etcd.ErrNoSuchMember) {
			if err := s.setMayVote(false); err != nil {
				return err
			}
		} else if s.state.Unfinished.MayVote {
			return err
		}
		if err := supervisor.Sleep(ctx, 2*time.Second); err != nil {
			return err
		}
	}
}

func (s *Server) setMayVote(may bool) error {
	work := *s.state.Unfinished
	work.MayVote, work.Generation = may, s.Generation()
	return s.begin(work)
}

func (s *Server) attemptJoin(ctx context.Context) error {
	if s.state.Unfinished.MayVote && etcd.HasMember(s.opts.Dir.Etcd()) {
		m, err := s.runMember(ctx, etcd.Origin{})
		if err != nil {
			return err
		}
		return s.getPromoted(ctx, m)
	}
	m, err := s.enterAsLearner(ctx)
	if err == nil {
		err = s.setMayVote(true)
	}
	if err != nil {
		s.withdraw(ctx)
		return err
	}
	s.log.Debug("Join: caught up, and asking to vote")
	return s.getPromoted(ctx, m)
}

// enterAsLearner starts an empty member under a new ID. An ID is never used for a second life:
// the leader remembers how much of the log its first one had.
func (s *Server) enterAsLearner(ctx context.Context) (*etcd.Member, error) {
	if err := s.setMayVote(false); err != nil {
		return nil, err
	}
	if err := etcd.RemoveMemberFiles(s.opts.Dir.Etcd()); err != nil {
		return nil, err
	}
	candidate := s.candidate(etcd.NewID())
	s.id.Store(uint64(candidate.ID))
	var welcome join.Welcome
	err := s.persist(ctx, func(url string) (err error) {
		if _, err = s.peers.At(url).CheckFromPeerPort(ctx, candidate); err == nil {
			welcome, err = s.peers.At(url).Add(ctx, candidate)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	s.generation.Store(welcome.Generation)
	s.log.Debug("Join: added as a learner")
	m, err := s.startMember(ctx, etcd.Origin{Peers: welcome.Peers})
	if err != nil {
		return nil, err
	}
	s.log.Debug("Join: the member has started")
	return m, awaitCatchUp(ctx, m)
}

// awaitCatchUp waits while the learner hears from a leader, however long a large database takes.
func awaitCatchUp(ctx context.Context, m *etcd.Member) error {
	for {
		select {
		case <-m.Ready():
			return nil
		case <-m.Ended():
			return m.Err()
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(contactTimeout):
		}
		if state, err := m.State(); err != nil || state.Leader == 0 {
			return fmt.Errorf("etcd's leader has not been heard from in %s; check that all servers reach each other's peer ports", contactTimeout)
		}
	}
}

func (s *Server) getPromoted(ctx context.Context, m *etcd.Member) error {
	began := time.Now()
	for {
		if self, ok := m.Self(); ok && !self.Learner {
			s.log.Debug("Join: promoted to a voter")
			return s.awaitQuorum(ctx, m)
		}
		// The member knows the whole cluster by now, so it does not depend on --server.
		directory, _ := localDirectory(ctx, m)
		for _, server := range directory {
			if server.ID == m.ID() {
				continue
			}
			err := s.peers.At(server.URL).Promote(ctx, m.ID())
			if err == nil {
				break
			}
			if errors.Is(err, etcd.ErrNoSuchMember) {
				return err
			}
			if time.Since(began) > quietWait {
				s.waiting.Say(fmt.Sprintf("Waiting for %s to make this server a voter: %v", server.Name, err))
			}
		}
		select {
		case <-m.Ended():
			return m.Err()
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(promotePause):
		}
	}
}

// withdraw frees the cluster's one place for a learner. If it fails, the next joiner does that.
func (s *Server) withdraw(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	for _, url := range s.joinURLs() {
		if s.peers.At(url).Withdraw(ctx, s.ID()) == nil {
			return
		}
	}
}
