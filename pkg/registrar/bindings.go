package registrar

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skerry/pkg/bootstrap"
	"skerry/pkg/join"
	"skerry/pkg/pki"
)

// What follows from the bindings, beyond enrolment.

// trustFor is how long a machine that has lost its name may still reach the API.
const trustFor = 10 * time.Second

func hashKey(der []byte) string { return fmt.Sprintf("%x", sha256.Sum256(der)) }

// ErrReplaced is the answer to a node's certificate whose name has since gone to another machine.
var ErrReplaced = errors.New("this node's name now belongs to another machine")

// CheckCertificate keeps such a certificate from the API, which knows only names. Otherwise a token's
// holder could enrol under a name in advance, and act as the machine that takes it later.
func (r *Registrar) CheckCertificate(ctx context.Context, chain []*x509.Certificate) error {
	name, isNode := pki.ClaimedNode(chain)
	if !isNode {
		return nil
	}
	b := r.backend.Load()
	if b == nil {
		return errStarting
	}
	key := hashKey(chain[0].RawSubjectPublicKeyInfo)
	if bound, _ := b.bound.Get(name); bound == key {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, trustFor)
	defer cancel()
	held, _, err := read[binding](ctx, b.Etcd, bootstrap.NodesPrefix+name)
	switch {
	case held == nil:
		// A restore may have taken the binding away, and the node's next enrolment brings it back.
		return err
	case held.Key != key:
		return ErrReplaced
	}
	b.bound.Set(name, key, trustFor)
	return nil
}

// CheckServerName refuses a new server that has the name of an agent.
func (r *Registrar) CheckServerName(ctx context.Context, name string) error {
	b := r.backend.Load()
	if b == nil {
		return errStarting
	}
	held, _, err := read[binding](ctx, b.Etcd, bootstrap.NodesPrefix+name)
	if held == nil || held.Server {
		return err
	}
	_, err = b.Kube.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return err
	}
	return join.Refuse("%[1]s is the name of an agent; give this server its own --node-name, or if it replaces that agent, first run `skerry kubectl delete node %[1]s`", name)
}

// ServerNodes lists the servers whose name is bound to their own node.
func (b *Backend) ServerNodes(ctx context.Context) ([]bootstrap.Server, error) {
	servers, err := b.Servers(ctx)
	servers = slices.DeleteFunc(servers, func(s bootstrap.Server) bool {
		held, _, failure := read[binding](ctx, b.Etcd, bootstrap.NodesPrefix+s.Name)
		err = errors.Join(err, failure)
		return held == nil || !held.Server
	})
	return servers, err
}
