package cluster

import (
	"context"
	"fmt"
	"slices"

	"skerry/pkg/bootstrap"
	"skerry/pkg/config"
	"skerry/pkg/datadir"
	"skerry/pkg/etcd"
	"skerry/pkg/token"
)

func (s *Server) prepareRestart() error {
	secrets := s.state.Secrets
	if secrets == nil {
		recovered, err := s.secretsFromMember()
		if err != nil {
			return fmt.Errorf("%s is missing, and could not be rebuilt from etcd: %w", s.opts.Dir.Secrets(), err)
		}
		s.log.Warnf("%s was missing, and is rebuilt from etcd", s.opts.Dir.Secrets())
		secrets = &recovered
	}
	if slices.ContainsFunc(s.state.Peers, func(p bootstrap.Server) bool { return p.Name == s.Name() }) {
		return fmt.Errorf("another server of this cluster is named %s; give this one its own --node-name", s.Name())
	}
	if err := s.adopt(*secrets); err != nil {
		return err
	}
	s.warnOfStrangeToken()
	if s.state.Stamp != nil {
		s.generation.Store(s.state.Stamp.Generation)
	}
	return nil
}

// warnOfStrangeToken does not refuse: a server that has joined needs no token, and a mistake in a
// unit file should not keep a cluster down.
func (s *Server) warnOfStrangeToken() {
	if !s.opts.Token.IsZero() && !s.secrets.Accepts(s.opts.Token) {
		s.log.Warnf("The token that was given is not this cluster's, and is ignored; the cluster's is in %s", s.opts.Dir.Token())
	}
}

func (s *Server) secretsFromMember() (bootstrap.Secrets, error) {
	t, err := s.knownToken()
	if err != nil {
		return bootstrap.Secrets{}, err
	}
	keys, err := etcd.ReadPrefix(etcd.DBFile(s.opts.Dir.Etcd()), bootstrap.KeyPrefix)
	if err != nil {
		return bootstrap.Secrets{}, err
	}
	sealed, found := bootstrap.SealedIn(keys)
	if !found {
		return bootstrap.Secrets{}, fmt.Errorf("%s holds no bundle; restore a snapshot", s.opts.Dir.Etcd())
	}
	return sealed.Open(t)
}

// knownToken is the cluster's token for a server that has had it before, or else the one given.
func (s *Server) knownToken() (token.Token, error) {
	switch {
	case s.state.Secrets != nil:
		return s.state.Secrets.Token(), nil
	case !s.opts.Token.IsZero():
		return s.opts.Token, nil
	case datadir.Exists(s.opts.Dir.Token()):
		return config.ReadToken(s.opts.Dir.Token(), token.Server)
	default:
		return token.Token{}, bootstrap.ErrNoToken
	}
}

func (s *Server) restart(ctx context.Context) error {
	s.log.Infof("Starting %s from the data in %s", s.Name(), s.opts.Dir)
	_, err := s.runMember(ctx, etcd.Origin{})
	return err
}
