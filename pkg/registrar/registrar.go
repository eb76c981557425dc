// Package registrar is a server's side of its nodes: which machine may have which name, what they
// are told about the cluster, and the expiring tokens with which they come.
package registrar

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/kubernetes"

	"skerry/pkg/bootstrap"
	"skerry/pkg/datadir"
	"skerry/pkg/join"
	"skerry/pkg/pki"
	"skerry/pkg/token"
	"skerry/pkg/version"
)

// Backend is the running server that a registrar works with.
type Backend struct {
	Bundle bootstrap.Bundle
	// APICertificate is this server's.
	APICertificate *x509.Certificate
	Etcd           *clientv3.Client
	Kube           kubernetes.Interface
	Servers        func(context.Context) ([]bootstrap.Server, error)

	// bound has the keys that names were lately found to be bound to.
	bound *cache.Expiring
}

// Registrar implements join.Nodes. Until Open, it asks its callers to wait.
type Registrar struct{ backend atomic.Pointer[Backend] }

var errStarting = errors.New("its API is starting or waiting for quorum")

// Open lets the registrar answer.
func (r *Registrar) Open(b *Backend) {
	if b.bound == nil {
		b.bound = cache.NewExpiring()
	}
	r.backend.Store(b)
}

// View implements join.Nodes.
func (r *Registrar) View(ctx context.Context) (join.View, error) {
	b := r.backend.Load()
	if b == nil {
		return join.View{}, errStarting
	}
	servers, err := b.Servers(ctx)
	if err != nil {
		return join.View{}, err
	}
	return b.view(ctx, servers)
}

func (b *Backend) view(ctx context.Context, servers []bootstrap.Server) (join.View, error) {
	urls, err := b.advertised(ctx)
	if err != nil {
		return join.View{}, err
	}
	for _, s := range servers {
		urls = append(urls, s.URL)
	}
	disabled, err := b.Disabled(ctx)
	return join.View{
		ClusterID: b.Bundle.ClusterID, CAHash: token.HashCA(b.Bundle.CACerts()), Settings: b.Bundle.Settings,
		Disabled: disabled, Servers: slices.Compact(slices.Sorted(slices.Values(urls))),
	}, err
}

// advertised lists the endpoints of the kubernetes Service, which follow --advertise-address.
func (b *Backend) advertised(ctx context.Context) ([]string, error) {
	slice, err := b.Kube.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault).Get(ctx, "kubernetes", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		slice, err = &discoveryv1.EndpointSlice{}, nil
	}
	if err != nil || len(slice.Ports) == 0 || slice.Ports[0].Port == nil {
		return nil, err
	}
	var urls []string
	for _, e := range slice.Endpoints {
		if ip, err := netip.ParseAddr(e.Addresses[0]); err == nil {
			urls = append(urls, "https://"+netip.AddrPortFrom(ip, uint16(*slice.Ports[0].Port)).String())
		}
	}
	return urls, nil
}

// Enrol implements join.Nodes.
func (r *Registrar) Enrol(ctx context.Context, caller join.Caller, a join.Applicant) (join.Enrolment, error) {
	b := r.backend.Load()
	if b == nil {
		return join.Enrolment{}, errStarting
	}
	key, err := pki.ParseRequest(a.Request)
	if err != nil {
		return join.Enrolment{}, join.Refuse("the signing request is not valid: %v", err)
	}
	c, err := newClaim(caller, a, key, time.Now())
	if err != nil {
		return join.Enrolment{}, err
	}
	servers, err := b.Servers(ctx)
	if err != nil {
		return join.Enrolment{}, err
	}
	view, err := b.view(ctx, servers)
	if err != nil {
		return join.Enrolment{}, err
	}
	api, err := b.wholeAPI(ctx, servers)
	if err != nil {
		return join.Enrolment{}, err
	}
	if err := c.checkAgainstServers(version.Current(), api, servers, view); err != nil {
		return join.Enrolment{}, err
	}
	if err := b.bind(ctx, c); err != nil {
		return join.Enrolment{}, err
	}
	authorities, err := b.Bundle.Roots.Parse()
	if err != nil {
		return join.Enrolment{}, err
	}
	certs, err := authorities.IssueForNode(a.Name, a.IP, key, time.Now())
	return join.Enrolment{View: view, Certificates: certs}, err
}

func (b *Backend) bind(ctx context.Context, c claim) error {
	return update(ctx, b.Etcd, bootstrap.NodesPrefix+c.Name, func(held *binding) (binding, error) {
		nodes, err := b.Kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		if err != nil {
			return binding{}, err
		}
		return c.binding, c.checkAgainstNodes(held, nodes.Items)
	})
}

// read returns the record under a key, or nil, and the revision at which it last changed.
func read[R datadir.Record](ctx context.Context, etcd *clientv3.Client, key string) (*R, int64, error) {
	response, err := etcd.Get(ctx, key)
	if err != nil || len(response.Kvs) == 0 {
		return nil, 0, err
	}
	record, err := datadir.Decode[R](response.Kvs[0].Value)
	if err != nil {
		return nil, 0, fmt.Errorf("cannot read %s in etcd: %w", key, err)
	}
	return &record, response.Kvs[0].ModRevision, nil
}

// update replaces a record, and starts again if another server changed it in the meantime.
func update[R datadir.Record](ctx context.Context, etcd *clientv3.Client, key string, change func(*R) (R, error)) error {
	for {
		old, revision, err := read[R](ctx, etcd, key)
		if err != nil {
			return err
		}
		record, err := change(old)
		if err != nil {
			return err
		}
		value, err := datadir.Encode(record)
		if err != nil {
			return err
		}
		txn, err := etcd.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(key), "=", revision)).Then(clientv3.OpPut(key, string(value))).Commit()
		if err != nil || txn.Succeeded {
			return err
		}
	}
}
