package bootstrap

import (
	"time"

	"skerry/pkg/datadir"
	"skerry/pkg/etcd"
)

// The keys that skerry keeps in etcd.
const (
	KeyPrefix  = "/skerry/"
	KeyringKey = KeyPrefix + "keyring"
	BundleKey  = KeyPrefix + "bundle"
	// ServersPrefix has a Server under each ID.
	ServersPrefix = KeyPrefix + "servers/"
	// NodesPrefix has, under each node's name, the machine that the name is bound to.
	NodesPrefix = KeyPrefix + "nodes/"
	// APINamesPrefix has, under each server's name, the names in its certificate.
	APINamesPrefix = KeyPrefix + "api-names/"
	// DisabledKey holds what the servers have turned off.
	DisabledKey = KeyPrefix + "disabled"
	// LeaseKey names the server that runs the controllers.
	LeaseKey = KeyPrefix + "lease"
	// SnapshotTimeKey holds a SnapshotTime.
	SnapshotTimeKey = KeyPrefix + "snapshot-time"
)

// Server says where a server's API is. etcd itself knows only its peer port.
type Server struct {
	ID   etcd.ID `json:"id"`
	Name string  `json:"name"`
	URL  string  `json:"url"`
}

// FormatVersion implements datadir.Record.
func (Server) FormatVersion() int { return 1 }

// ServerKey is where etcd holds the server with this ID.
func ServerKey(id etcd.ID) string { return ServersPrefix + id.String() }

// SnapshotTime is written just before a snapshot, which so carries its own date.
type SnapshotTime struct {
	Time time.Time `json:"time"`
}

// FormatVersion implements datadir.Record.
func (SnapshotTime) FormatVersion() int { return 1 }

type peerFile struct {
	Servers []Server `json:"servers"`
}

func (peerFile) FormatVersion() int { return 1 }

// ReadPeers returns the other servers that this one last knew.
func ReadPeers(dir datadir.Dir) ([]Server, error) {
	file, err := datadir.ReadRecord[peerFile](dir.Peers())
	if file == nil {
		return nil, err
	}
	return file.Servers, nil
}

// WritePeers remembers the other servers.
func WritePeers(dir datadir.Dir, peers []Server) error {
	return datadir.WriteRecord(dir.Peers(), peerFile{Servers: peers})
}
