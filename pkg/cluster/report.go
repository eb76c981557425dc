package cluster

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"skerry/pkg/bootstrap"
	"skerry/pkg/datadir"
	"skerry/pkg/etcd"
	"skerry/pkg/join"
	"skerry/pkg/snapshot"
	"skerry/pkg/status"
	"skerry/pkg/version"
)

func (s *Server) hasQuorum(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, quorumTimeout)
	defer cancel()
	if m := s.member.Load(); m != nil {
		return m.Sync(ctx) == nil
	}
	if s.store == nil || !s.started.Load() {
		return false
	}
	_, err := s.client.Get(ctx, bootstrap.LeaseKey)
	return err == nil
}

// readiness caches the answer to /readyz, which anyone may ask as often as they like.
type readiness struct {
	mu     sync.Mutex
	at     time.Time
	quorum bool
}

// Ready implements join.Cluster.
func (s *Server) Ready(ctx context.Context) bool {
	if !s.opts.Kubernetes.APIReady() {
		return false
	}
	r := &s.readiness
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.at) > 250*time.Millisecond {
		// One caller's hanging up must not become the next one's answer.
		r.quorum = s.hasQuorum(context.WithoutCancel(ctx))
		r.at = time.Now()
	}
	return r.quorum
}

// KnownToAPI implements join.Cluster.
func (s *Server) KnownToAPI(r *http.Request) bool { return s.opts.Kubernetes.Authenticates(r) }

// Self implements join.Cluster.
func (s *Server) Self(ctx context.Context) status.Self {
	self := status.Self{
		Quorum: s.hasQuorum(ctx),
		ID:     s.ID(), Name: s.Name(), ClusterID: s.secrets.Bundle.ClusterID, Generation: s.Generation(), Versions: version.Current(),
		API: s.opts.Kubernetes.APIReady(), Controllers: s.opts.Kubernetes.ControllersReady(), CertificatesExpire: s.certificatesExpire,
	}
	if m := s.member.Load(); m != nil {
		if state, err := m.State(); err == nil {
			self.Etcd = &state
		}
	}
	return self
}

// ask surveys the servers. An answer from whoever else now has a server's address counts as none.
func (s *Server) ask(ctx context.Context, servers []bootstrap.Server) []*status.Self {
	others, own := make([]bootstrap.Server, len(servers)), -1
	for i, server := range servers {
		if server.ID == s.ID() {
			own = i
		} else {
			others[i] = server
		}
	}
	var self status.Self
	var wg sync.WaitGroup
	wg.Go(func() { self = s.Self(ctx) })
	answers := s.peers.Survey(ctx, others)
	wg.Wait()
	for i, answer := range answers {
		if i == own {
			answers[i] = &self
		} else if answer != nil && answer.ID != servers[i].ID {
			answers[i] = nil
		}
	}
	return answers
}

func (s *Server) survey(ctx context.Context, m *etcd.Member, peers []etcd.Peer) ([]*status.Self, []bootstrap.Server) {
	directory, _ := localDirectory(ctx, m) // without it the others are reported as not answering
	servers := locate(peers, directory)
	return s.ask(ctx, servers), servers
}

// Status implements join.Cluster.
func (s *Server) Status(ctx context.Context) status.Report {
	report := status.Report{ClusterID: s.secrets.Bundle.ClusterID, External: s.store != nil}
	if report.External {
		report.Members = s.store.Members()
		servers := s.externalServers(ctx)
		for i, answer := range s.ask(ctx, servers) {
			report.Servers = append(report.Servers, status.ServerOf(servers[i], answer))
		}
	} else if m := s.member.Load(); m != nil {
		peers := m.Peers()
		answers, servers := s.survey(ctx, m, peers)
		for i, peer := range peers {
			report.Members = append(report.Members, status.MemberOf(peer, servers[i].URL, answers[i]))
		}
		if _, listed := findPeer(m, m.ID()); !listed {
			report.Problems = append(report.Problems, "This server is not a member yet")
		}
	}
	return report.Assess(time.Now())
}

// Snapshot implements join.Cluster. It works without quorum too, when a copy is needed most.
func (s *Server) Snapshot(ctx context.Context, w io.Writer, begin func(int64)) error {
	m := s.member.Load()
	switch {
	case s.store != nil:
		return join.Refuse("%v", snapshot.ErrExternal)
	case m == nil || !s.started.Load() && s.action != bootstrap.Restart:
		return errors.New("the server has not finished founding or joining its cluster; try again when it has")
	}
	if s.started.Load() {
		s.markSnapshotTime(ctx)
	}
	// This brings a follower level with every write that was acknowledged before the request.
	if !s.hasQuorum(ctx) {
		s.log.Warn("Saving a snapshot without quorum; it may lack the cluster's newest writes")
	}
	return m.Snapshot(w, begin)
}

func (s *Server) markSnapshotTime(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, quorumTimeout)
	defer cancel()
	if value, err := datadir.Encode(bootstrap.SnapshotTime{Time: time.Now().UTC()}); err == nil {
		// It fails under the quota alarm. The snapshot then carries an earlier time, which is still a bound.
		_, _ = s.client.Put(ctx, bootstrap.SnapshotTimeKey, string(value))
	}
}
