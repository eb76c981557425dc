// Package datadir owns the data directory: every path under it, its lock, and writes that
// survive a power cut.
package datadir

import (
	"path/filepath"
	"time"
)

// Dir is the absolute path of a data directory.
type Dir string

func (d Dir) server(elem ...string) string {
	return filepath.Join(append([]string{string(d), "server"}, elem...)...)
}

// Token holds the full server token.
func (d Dir) Token() string { return d.server("token") }

// NodeToken holds the server token again, under the name that k3s guides use.
func (d Dir) NodeToken() string { return d.server("node-token") }

// AgentToken holds the full agent token.
func (d Dir) AgentToken() string { return d.server("agent-token") }

// TLS is a path in the directory of authorities, certificates and keys.
func (d Dir) TLS(elem ...string) string { return d.server(append([]string{"tls"}, elem...)...) }

// Cred is a path in the directory of secrets that are not PEM files.
func (d Dir) Cred(elem ...string) string { return d.server(append([]string{"cred"}, elem...)...) }

// Secrets holds this server's copy of the bundle and the keyring.
func (d Dir) Secrets() string { return d.Cred("secrets.json") }

// EncryptionConfig tells the API server how to encrypt Secrets.
func (d Dir) EncryptionConfig() string { return d.Cred("encryption-config.json") }

// Peers lists the other servers. It lies outside DB so that it outlives the loss of that directory.
func (d Dir) Peers() string { return d.server("peers.json") }

// Endpoints lists the members last seen in an external datastore.
func (d Dir) Endpoints() string { return d.server("datastore-endpoints.json") }

// Local tells commands on this host how to reach the server.
func (d Dir) Local() string { return d.server("local.json") }

// LastCrash records why the core last had to start again.
func (d Dir) LastCrash() string { return d.server("last-crash.json") }

// DB is a path in the directory of the member, the stamp and the snapshots.
func (d Dir) DB(elem ...string) string { return d.server(append([]string{"db"}, elem...)...) }

// Etcd is the member's data directory.
func (d Dir) Etcd() string { return d.DB("etcd") }

// Unfinished records a founding, join or restore that has begun.
func (d Dir) Unfinished() string { return d.DB("unfinished.json") }

// Staging is where a restore builds the new member, on the file system of the old one.
func (d Dir) Staging(elem ...string) string { return d.DB(append([]string{"staging"}, elem...)...) }

// Snapshots is the default snapshot directory.
func (d Dir) Snapshots() string { return d.DB("snapshots") }

// ReplacedEtcd is where a member that was replaced at the given time is kept.
func (d Dir) ReplacedEtcd(at time.Time) string { return d.DB("etcd-replaced-" + suffix(at)) }

// ReplacedSecrets is where the secrets that were replaced at the given time are kept.
func (d Dir) ReplacedSecrets(at time.Time) string { return d.server("replaced-" + suffix(at)) }

func suffix(at time.Time) string { return at.UTC().Format("20060102T150405.000Z") }

// Server holds all that only a server has.
func (d Dir) Server() string { return d.server() }

// Storage holds local volumes.
func (d Dir) Storage() string { return filepath.Join(string(d), "storage") }

// KeptToken is where an uninstall leaves a cluster's token. Under its usual name it would keep the
// host from founding another.
func (d Dir) KeptToken(clusterID string) string { return filepath.Join(string(d), "token-"+clusterID) }

// FlexVolumes is where the controller manager looks for FlexVolume drivers.
func (d Dir) FlexVolumes() string { return d.server("flexvolume") }
