package etcd

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
)

// These read the member in process, because one that restarted without quorum serves no clients.

// Security is how a port is protected.
type Security string

// The kinds of protection.
const (
	Plain     Security = "none"
	ServerTLS Security = "server"
	MutualTLS Security = "mutual"
)

// State is what a member knows about itself.
type State struct {
	Leader      ID       `json:"leader"`
	DBSize      int64    `json:"dbSize"`
	DBSizeInUse int64    `json:"dbSizeInUse"`
	Alarms      []string `json:"alarms,omitempty"`
	ClientTLS   Security `json:"clientTLS"`
	PeerTLS     Security `json:"peerTLS,omitempty"`
}

// State reports on the member.
func (m *Member) State() (State, error) {
	cfg := m.etcd.Config()
	s := State{Leader: ID(m.server.Lead()), ClientTLS: security(cfg.ClientTLSInfo), PeerTLS: security(cfg.PeerTLSInfo)}
	err := m.attached(func() error {
		s.DBSize, s.DBSizeInUse = m.server.Backend().Size(), m.server.Backend().SizeInUse()
		for _, alarm := range m.server.Alarms() {
			if ID(alarm.MemberID) == m.ID() {
				s.Alarms = append(s.Alarms, alarm.Alarm.String())
			}
		}
		return nil
	})
	return s, err
}

func security(t transport.TLSInfo) Security {
	switch {
	case t.Empty():
		return Plain
	case t.ClientCertAuth:
		return MutualTLS
	default:
		return ServerTLS
	}
}

// Sync returns once the member has applied all that the cluster has committed. It needs quorum.
func (m *Member) Sync(ctx context.Context) error {
	if !isClosed(m.Ready()) {
		return errors.New("etcd has had no quorum since it started")
	}
	_, err := m.server.MemberList(m.asRoot(ctx), &pb.MemberListRequest{Linearizable: true})
	return err
}

// LocalValues returns the values under a prefix as this member has them, which may be stale.
func (m *Member) LocalValues(ctx context.Context, prefix string) ([][]byte, error) {
	var values [][]byte
	err := m.attached(func() error {
		result, err := m.server.KV().Range(ctx, []byte(prefix), []byte(clientv3.GetPrefixRangeEnd(prefix)), mvcc.RangeOptions{})
		if err != nil {
			return err
		}
		for _, kv := range result.KVs {
			values = append(values, kv.Value)
		}
		return nil
	})
	return values, err
}

// Snapshot streams the database in etcd's snapshot format. It first calls begin with the length.
func (m *Member) Snapshot(w io.Writer, begin func(size int64)) error {
	return m.attached(func() error { return writeSnapshot(m.server.Backend(), w, begin) })
}

func writeSnapshot(db backend.Backend, w io.Writer, begin func(int64)) error {
	snap := db.Snapshot()
	defer snap.Close()
	begin(snap.Size() + sha256.Size)
	digest := sha256.New()
	if _, err := snap.WriteTo(io.MultiWriter(w, digest)); err != nil {
		return err
	}
	_, err := w.Write(digest.Sum(nil))
	return err
}
