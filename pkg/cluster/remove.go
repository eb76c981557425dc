package cluster

import (
	"context"
	"errors"

	"skerry/pkg/etcd"
	"skerry/pkg/join"
)

// Remove implements join.Cluster.
func (s *Server) Remove(ctx context.Context, name string) error {
	if s.store != nil {
		return s.forget(ctx, name)
	}
	unlock, err := s.lockMembership(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	m, err := s.votingMember(ctx)
	if errors.Is(err, errNoQuorum) {
		return join.Refuse("membership cannot change without quorum; start the other servers, or if they are gone for good stop this one and run `skerry server --cluster-reset`")
	}
	if err != nil {
		return err
	}
	members, err := s.observe(ctx, m)
	if err != nil {
		return err
	}
	target, err := chooseRemoval(name, members)
	if err != nil {
		return err
	}
	if target.ID == m.ID() {
		return s.leave(ctx, m, members)
	}
	if err := s.removeMember(ctx, m, target.ID); err != nil {
		return err
	}
	s.log.Infof("The server %s was removed", target.Name)
	return nil
}

// leave has another server remove this one. A member may be shut out before it has applied its
// own removal, and then could not say whether that happened.
func (s *Server) leave(ctx context.Context, m *etcd.Member, members []seen) error {
	directory, err := localDirectory(ctx, m)
	if err != nil {
		return err
	}
	if err := m.HandOver(); err != nil {
		s.log.Debugf("Could not hand over etcd's leadership: %v", err)
	}
	err = errors.New("no other server answers")
	for _, member := range members {
		if member.ID == m.ID() || member.Learner || !member.alive {
			continue
		}
		url := locate([]etcd.Peer{member.Peer}, directory)[0].URL
		if err = s.peers.At(url).Remove(ctx, m.ID().String()); err == nil || join.IsRefusal(err) {
			break
		}
	}
	return err
}
