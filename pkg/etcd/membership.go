package etcd

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	etcderrors "go.etcd.io/etcd/server/v3/etcdserver/errors"
)

// Peer is one member of the cluster.
type Peer struct {
	ID      ID     `json:"id"`
	Name    string `json:"name"`
	URL     string `json:"peerURL"`
	Learner bool   `json:"learner,omitempty"`
}

// ErrNoSuchMember means that the cluster has no member with that ID.
var ErrNoSuchMember = membership.ErrIDNotFound

// ErrUnsettled means that etcd has not seen enough members connected for long enough to allow a change.
var ErrUnsettled = etcderrors.ErrUnhealthy

// Quorum is the majority of this many voters.
func Quorum(voters int) int { return voters/2 + 1 }

// ID returns this member's ID.
func (m *Member) ID() ID { return ID(m.server.MemberID()) }

// ClusterID returns etcd's own ID for the cluster, which changes with every restore.
func (m *Member) ClusterID() ID { return ID(m.server.Cluster().ID()) }

// WasRemoved reports whether the member's own data records its removal.
func (m *Member) WasRemoved() bool { return m.server.IsIDRemoved(uint64(m.ID())) }

// Peers returns the members, this one too, by name. It needs no quorum; after Sync it is current.
func (m *Member) Peers() []Peer {
	var peers []Peer
	for _, p := range m.server.Cluster().Members() {
		peer := Peer{ID: ID(p.ID), Name: p.Name, Learner: p.IsLearner}
		if len(p.PeerURLs) > 0 {
			peer.URL = p.PeerURLs[0]
		}
		peers = append(peers, peer)
	}
	slices.SortStableFunc(peers, func(a, b Peer) int { return cmp.Compare(a.Name, b.Name) })
	return peers
}

// Self returns this member as the cluster lists it.
func (m *Member) Self() (Peer, bool) {
	for _, p := range m.Peers() {
		if p.ID == m.ID() {
			return p, true
		}
	}
	return Peer{}, false
}

// AddLearner admits a learner under the ID that it chose. etcd's public call would choose the ID
// itself and leave the name empty, and a joiner that lost the reply could not recognise its entry.
func (m *Member) AddLearner(ctx context.Context, p Peer) error {
	_, err := m.server.AddMember(m.asRoot(ctx), membership.Member{
		ID:             types.ID(p.ID),
		RaftAttributes: membership.RaftAttributes{PeerURLs: []string{p.URL}, IsLearner: true},
		Attributes:     membership.Attributes{Name: p.Name},
	})
	if errors.Is(err, membership.ErrIDExists) {
		return nil
	}
	return err
}

// Promote makes a learner a voter. It fails until the learner has caught up.
func (m *Member) Promote(ctx context.Context, id ID) error {
	_, err := m.server.PromoteMember(m.asRoot(ctx), uint64(id))
	if errors.Is(err, membership.ErrMemberNotLearner) {
		return nil
	}
	return err
}

// Remove takes a member out of the cluster. One that is already gone is no error.
func (m *Member) Remove(ctx context.Context, id ID) error {
	_, err := m.server.RemoveMember(m.asRoot(ctx), uint64(id))
	if errors.Is(err, membership.ErrIDNotFound) || errors.Is(err, membership.ErrIDRemoved) {
		return nil
	}
	return err
}

// SetPeerURL tells the cluster that this member has moved.
func (m *Member) SetPeerURL(ctx context.Context, url string) error {
	_, err := m.server.UpdateMember(m.asRoot(ctx), membership.Member{
		ID:             m.server.MemberID(),
		RaftAttributes: membership.RaftAttributes{PeerURLs: []string{url}},
	})
	return err
}

// HandOver passes leadership on, if this member has it and another can take it.
func (m *Member) HandOver() error { return m.server.TryTransferLeadershipOnShutdown() }

// asRoot keeps in-process calls working after an operator turns on etcd's own authentication.
func (m *Member) asRoot(ctx context.Context) context.Context {
	return m.server.AuthStore().WithRoot(ctx)
}
