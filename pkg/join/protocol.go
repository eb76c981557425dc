// Package join is the protocol on skerry's own routes: the handlers, who may call them, and the client.
package join

import (
	"errors"
	"fmt"
	"time"

	"skerry/pkg/bootstrap"
	"skerry/pkg/etcd"
	"skerry/pkg/version"
)

// The routes.
const (
	pathCACerts = "/cacerts"
	pathPing    = "/ping"
	pathReady   = "/readyz"

	prefix        = "/v1-skerry/"
	pathLogin     = prefix + "login"
	pathBootstrap = prefix + "server-bootstrap"
	pathCheck     = prefix + "join/check"
	pathAdd       = prefix + "join/add"
	pathPromote   = prefix + "join/promote"
	pathWithdraw  = prefix + "join/withdraw"
	pathRemove    = prefix + "members/remove"
	pathSelf      = prefix + "self"
	pathStatus    = prefix + "status"
	pathSnapshot  = prefix + "snapshot"
	pathNodeView  = prefix + "node/view"
	pathNodeEnrol = prefix + "node/enrol"
)

const (
	// MaxBody is the limit on a request, and on a reply other than a snapshot.
	MaxBody = 1 << 20
	// MaxClockSkew is well inside the time by which certificates are backdated.
	MaxClockSkew = time.Hour
)

// Candidate is a server that asks to join.
type Candidate struct {
	// Server has the member ID that the candidate chose for this attempt.
	bootstrap.Server
	PeerURL  string      `json:"peerURL"`
	Versions version.Set `json:"versions"`
	// Nonce is what the candidate's peer port says during the check.
	Nonce string `json:"nonce,omitempty"`
}

// Welcome is the cluster's answer to a candidate.
type Welcome struct {
	ClusterID  string      `json:"clusterID"`
	Generation int64       `json:"generation"`
	Peers      []etcd.Peer `json:"peers"`
	// Live are the peer URLs of the voters that are up.
	Live []string `json:"live"`
}

type memberRef struct {
	ID   etcd.ID `json:"id,omitempty"`
	Name string  `json:"name,omitempty"`
}

type failure struct {
	Error string `json:"error"`
}

// Refusal is a failure that trying again cannot mend. Any other error is worth a retry.
type Refusal struct {
	Reason        string
	wrongPassword bool
	// stranger says that what answered has not shown itself to be a server of the cluster.
	stranger bool
}

func (r *Refusal) Error() string { return r.Reason }

// Refuse returns a Refusal.
func Refuse(format string, args ...any) error { return &Refusal{Reason: fmt.Sprintf(format, args...)} }

// IsRefusal reports whether err is final.
func IsRefusal(err error) bool {
	_, ok := errors.AsType[*Refusal](err)
	return ok
}

func refuseStranger(format string, args ...any) error {
	return &Refusal{Reason: fmt.Sprintf(format, args...), stranger: true}
}

// IsStranger reports whether err is a refusal of something that is not the cluster, and so says
// nothing about what the cluster's own servers would answer.
func IsStranger(err error) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.stranger
}
