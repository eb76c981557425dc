package datadir

import (
	"errors"
	"net/netip"
)

// LocalServer is how the server of a data directory last started. It lets commands find a server
// whose settings were given as flags.
type LocalServer struct {
	Name             string     `json:"name"`
	NodeIP           netip.Addr `json:"nodeIP"`
	URL              string     `json:"url"`
	EtcdURL          string     `json:"etcdURL,omitempty"`
	Kubeconfig       string     `json:"kubeconfig"`
	SnapshotDir      string     `json:"snapshotDir,omitempty"`
	SnapshotName     string     `json:"snapshotName,omitempty"`
	SnapshotCompress bool       `json:"snapshotCompress,omitempty"`
	External         bool       `json:"external,omitempty"`
	DisableAgent     bool       `json:"disableAgent,omitempty"`
	Versions
}

// Versions are those of the skerry that last started.
type Versions struct {
	Skerry     string `json:"skerry,omitempty"`
	Kubernetes string `json:"kubernetes,omitempty"`
}

// LastVersions returns those of the directory's server, or else of its node.
func (d Dir) LastVersions() (Versions, error) {
	server, errServer := d.ReadLocal()
	node, errNode := d.ReadLocalNode()
	switch err := errors.Join(errServer, errNode); {
	case IsNewerFormat(err):
		return Versions{}, err
	case server != nil:
		return server.Versions, nil
	case node != nil:
		return node.Versions, nil
	}
	return Versions{}, nil
}

// FormatVersion implements Record.
func (LocalServer) FormatVersion() int { return 1 }

// ReadLocal returns the record, or nil if no server has started here.
func (d Dir) ReadLocal() (*LocalServer, error) { return ReadRecord[LocalServer](d.Local()) }

// LocalNode is how the node of a data directory last started.
type LocalNode struct {
	Name string     `json:"name"`
	IP   netip.Addr `json:"nodeIP"`
	// Runtime is the socket of its container runtime.
	Runtime string `json:"runtime"`
	Versions
}

// FormatVersion implements Record.
func (LocalNode) FormatVersion() int { return 1 }

// ReadLocalNode returns the record, or nil if no node has started here.
func (d Dir) ReadLocalNode() (*LocalNode, error) { return ReadRecord[LocalNode](d.LocalNode()) }
