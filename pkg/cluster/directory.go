package cluster

import (
	"context"
	"errors"
	"slices"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"

	"skerry/pkg/bootstrap"
	"skerry/pkg/datadir"
	"skerry/pkg/etcd"
)

// The directory is the keys in etcd that say where each server's API is.

func (s *Server) entry() bootstrap.Server {
	return bootstrap.Server{ID: s.ID(), Name: s.Name(), URL: s.opts.URL}
}

func decodeDirectory(values [][]byte) []bootstrap.Server {
	var servers []bootstrap.Server
	for _, value := range values {
		if server, err := datadir.Decode[bootstrap.Server](value); err == nil {
			servers = append(servers, server)
		}
	}
	return servers
}

// localDirectory reads the member's own copy, which needs no quorum.
func localDirectory(ctx context.Context, m *etcd.Member) ([]bootstrap.Server, error) {
	values, err := m.LocalValues(ctx, bootstrap.ServersPrefix)
	return decodeDirectory(values), err
}

func readDirectory(ctx context.Context, client *clientv3.Client) ([]bootstrap.Server, error) {
	response, err := client.Get(ctx, bootstrap.ServersPrefix, clientv3.WithPrefix())
	if err != nil {
		return nil, err
	}
	var values [][]byte
	for _, kv := range response.Kvs {
		values = append(values, kv.Value)
	}
	return decodeDirectory(values), nil
}

// Servers lists the cluster's servers. It is valid after Start.
func (s *Server) Servers(ctx context.Context) ([]bootstrap.Server, error) {
	return readDirectory(ctx, s.client)
}

// locate returns the entry of each peer, in order. One that has none has no URL.
func locate(peers []etcd.Peer, directory []bootstrap.Server) []bootstrap.Server {
	servers := make([]bootstrap.Server, len(peers))
	for i, p := range peers {
		servers[i] = bootstrap.Server{ID: p.ID, Name: p.Name}
		if at := slices.IndexFunc(directory, func(e bootstrap.Server) bool { return e.ID == p.ID }); at >= 0 {
			servers[i].URL = directory[at].URL
		}
	}
	return servers
}

func (s *Server) register(ctx context.Context, server bootstrap.Server) error {
	value, err := datadir.Encode(server)
	if err == nil {
		_, err = s.client.Put(ctx, bootstrap.ServerKey(server.ID), string(value))
	}
	return err
}

func (s *Server) unregister(ctx context.Context, id etcd.ID) error {
	_, err := s.client.Delete(ctx, bootstrap.ServerKey(id))
	return err
}

// tend brings this server's entry, its peer URL and its list of peers up to date. It writes only
// what has changed, and what fails is tried again at the next call.
func (s *Server) tend(ctx context.Context, m *etcd.Member) {
	ctx, cancel := context.WithTimeout(ctx, quorumTimeout)
	defer cancel()
	directory, err := localDirectory(ctx, m)
	if err != nil {
		return
	}
	if self, ok := m.Self(); ok && self.URL != s.opts.Member.PeerURL() {
		if err = m.SetPeerURL(ctx, s.opts.Member.PeerURL()); err == nil {
			s.log.Infof("This server's etcd peer address has changed from %s to %s", self.URL, s.opts.Member.PeerURL())
		}
	}
	if !slices.Contains(directory, s.entry()) {
		err = errors.Join(err, s.register(ctx, s.entry()), s.prune(ctx, m, directory))
	}
	if err != nil {
		s.log.Debugf("Could not update this server's records: %v", err)
	}
	s.rememberPeers(ctx, m)
}

// prune drops the entries of servers that are no members: those that a restore, a removal or a
// failed join left behind.
func (s *Server) prune(ctx context.Context, m *etcd.Member, directory []bootstrap.Server) error {
	peers := m.Peers()
	for _, entry := range directory {
		if !slices.ContainsFunc(peers, func(p etcd.Peer) bool { return p.ID == entry.ID }) {
			if err := s.unregister(ctx, entry.ID); err != nil {
				return err
			}
		}
	}
	return nil
}

// rememberPeers keeps the other voters on disk, through which this server can rejoin if it loses its member.
func (s *Server) rememberPeers(ctx context.Context, m *etcd.Member) {
	s.peerFile.Lock()
	defer s.peerFile.Unlock()
	directory, err := localDirectory(ctx, m)
	if err != nil {
		return
	}
	others := slices.DeleteFunc(m.Peers(), func(p etcd.Peer) bool { return p.ID == m.ID() || p.Learner })
	peers := slices.DeleteFunc(locate(others, directory), func(e bootstrap.Server) bool { return e.URL == "" })
	if slices.Equal(peers, s.remembered) && s.remembered != nil {
		return
	}
	if err := bootstrap.WritePeers(s.opts.Dir, peers); err != nil {
		s.log.Debugf("Could not remember the other servers: %v", err)
		return
	}
	s.remembered = peers
}

// isUnavailable reports whether etcd failed for want of a leader or a connection.
func isUnavailable(err error) bool {
	if e, ok := errors.AsType[rpctypes.EtcdError](err); ok {
		return e.Code() == codes.Unavailable
	}
	return grpcstatus.Code(err) == codes.Unavailable
}
