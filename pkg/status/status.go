// Package status turns what the servers say about themselves into a verdict on the cluster.
package status

import (
	"time"

	"skerry/pkg/etcd"
	"skerry/pkg/version"
)

// Self is what one server says about itself.
type Self struct {
	ID         etcd.ID     `json:"id"`
	Name       string      `json:"name"`
	ClusterID  string      `json:"clusterID"`
	Generation int64       `json:"generation"`
	Versions   version.Set `json:"versions"`
	// Quorum says that a linearizable read has just succeeded there.
	Quorum      bool `json:"quorum"`
	API         bool `json:"api"`
	Controllers bool `json:"controllers"`
	// CertificatesExpire is when the first of the server's certificates does.
	CertificatesExpire time.Time `json:"certificatesExpire"`
	// Etcd is nil while the server has no running member.
	Etcd *etcd.State `json:"etcd,omitempty"`
}

// Role is a member's part in raft.
type Role string

// The roles.
const (
	Leader   Role = "leader"
	Follower Role = "follower"
	Learner  Role = "learner"
)

// Server is one skerry server in a report. Most fields are empty for one that does not answer.
type Server struct {
	Name    string  `json:"name"`
	ID      etcd.ID `json:"id"`
	Healthy bool    `json:"healthy"`
	// Problem says why it is not healthy.
	Problem            string      `json:"problem,omitempty"`
	URL                string      `json:"url,omitempty"`
	Versions           version.Set `json:"versions,omitzero"`
	Controllers        bool        `json:"controllers"`
	CertificatesExpire time.Time   `json:"certificatesExpire,omitzero"`
}

// Member is one etcd member in a report. Unless the datastore is external, it is a skerry server too.
type Member struct {
	Server
	Role    Role   `json:"role"`
	PeerURL string `json:"peerURL,omitempty"`
	// InQuorum says that the member is in touch with a majority, whatever else ails it.
	InQuorum    bool          `json:"inQuorum"`
	DBSize      int64         `json:"dbSize"`
	DBSizeInUse int64         `json:"dbSizeInUse"`
	ClientTLS   etcd.Security `json:"clientTLS,omitempty"`
	PeerTLS     etcd.Security `json:"peerTLS,omitempty"`
}

// Report is the state of the cluster, as one server sees it.
type Report struct {
	Healthy   bool   `json:"healthy"`
	ClusterID string `json:"clusterID"`
	// External says that Members are those of an external datastore, and Servers are skerry's.
	External bool `json:"externalDatastore"`
	Quorum   bool `json:"quorum"`
	// CanLose is how many more members may fail before quorum is lost.
	CanLose         int      `json:"canLose"`
	VersionMismatch bool     `json:"versionMismatch"`
	Members         []Member `json:"members"`
	Servers         []Server `json:"servers,omitempty"`
	// Problems make the cluster unhealthy. Warnings do not.
	Problems []string `json:"problems"`
	Warnings []string `json:"warnings"`
}

// AllServers returns skerry's servers, whichever the datastore is.
func (r Report) AllServers() []Server {
	if r.External {
		return r.Servers
	}
	var servers []Server
	for _, m := range r.Members {
		servers = append(servers, m.Server)
	}
	return servers
}

// Server returns the one with this name.
func (r Report) Server(name string) (Server, bool) {
	for _, s := range r.AllServers() {
		if s.Name == name {
			return s, true
		}
	}
	return Server{}, false
}
