// Package bootstrap owns what makes a host a server of one particular cluster: the decision taken
// at each start, the bundle of secrets, the keyring that protects it, and the stamp.
package bootstrap

import (
	"errors"
	"fmt"
)

// Action is what a starting server does.
type Action string

// The actions.
const (
	Found         Action = "found"
	Join          Action = "join"
	Restart       Action = "restart"
	Rejoin        Action = "rejoin"
	FinishFound   Action = "finish founding"
	FinishJoin    Action = "finish joining"
	FinishRestore Action = "finish restoring"
	// AttachDatastore loads the bundle from an external datastore, or creates it there.
	AttachDatastore  Action = "attach datastore"
	RestartDatastore Action = "restart on datastore"
)

// Disk is what the data directory holds.
type Disk struct {
	// Path is the directory, for messages.
	Path       string
	Unfinished Work
	Member     bool
	Stamp      bool
	// External and Removed are what the stamp says.
	External, Removed bool
	// Traces are the other signs of an earlier membership: the token file, the secrets, or half a member.
	Traces     bool
	KnownPeers bool
}

// Asked is what the settings say.
type Asked struct {
	Datastore bool
	Server    bool
	Token     bool
	FullToken bool
}

// ErrNoToken refuses a join that has no token.
var ErrNoToken = errors.New("SKERRY_TOKEN is required to join a cluster; set it, --token or --token-file to the content of server/token in a server's data directory")

// Decide maps what is on disk and what was asked to an action. The first case that matches wins.
func Decide(d Disk, a Asked) (Action, error) {
	switch {
	case d.Unfinished == Restoring:
		return FinishRestore, nil
	case d.Unfinished == Founding && a.Server && !a.Datastore:
		return "", fmt.Errorf("%s holds the unfinished founding of a new cluster, which has stored nothing yet; move that directory away to join with --server, or leave out --server to finish it", d.Path)
	case d.Unfinished == Founding && !a.Datastore:
		return FinishFound, nil
	case d.Unfinished == Joining && !a.Datastore:
		return FinishJoin, nil
	case d.Unfinished == Attaching && a.Datastore:
		return AttachDatastore, nil

	case a.Datastore && (d.Member || d.Unfinished != "" || d.Stamp && !d.External):
		return "", fmt.Errorf("%s belongs to a cluster on the built-in etcd, and cannot move to an external one; remove --datastore-endpoint, or use another --data-dir", d.Path)
	case !a.Datastore && (d.External || d.Unfinished == Attaching):
		return "", fmt.Errorf("%s belongs to a cluster on an external datastore; give its --datastore-endpoint, or use another --data-dir", d.Path)
	case a.Datastore && d.Stamp:
		return RestartDatastore, nil
	case a.Datastore:
		return AttachDatastore, nil

	case d.Member && d.Removed:
		return "", RemovedError(d.Path)
	case d.Member:
		return Restart, nil
	case (d.Stamp || d.Traces) && (a.Server || d.KnownPeers):
		return Rejoin, nil
	case d.Stamp || d.Traces:
		return "", fmt.Errorf("%s belonged to a cluster, but its etcd data is gone and no other server is known; "+
			"bring the cluster back with `skerry etcd-snapshot restore FILE`, rejoin with --server URL, or move that directory away to found a new one", d.Path)

	case a.Server && !a.Token:
		return "", ErrNoToken
	case a.Server:
		return Join, nil
	case a.FullToken:
		return "", errors.New("the token names an existing cluster, so no new one is founded with it; " +
			"join that cluster with --server URL, or bring it back with `skerry etcd-snapshot restore FILE`")
	default:
		return Found, nil
	}
}

// RemovedError tells a server that was removed how to come back.
func RemovedError(dataDir string) error {
	return fmt.Errorf("this server was removed from its cluster; to join it again, move %s/server/db/etcd away and start the server", dataDir)
}
