package pki

import (
	"crypto/x509"
	"errors"
	"slices"
	"time"
)

// LeafName is a leaf's file name under server/tls, less its extension.
type LeafName string

// The leaves of a server.
const (
	Serving           LeafName = "serving-kube-apiserver"
	Admin             LeafName = "client-admin"
	ControllerManager LeafName = "client-controller"
	Scheduler         LeafName = "client-scheduler"
	KubeletClient     LeafName = "client-kube-apiserver"
	AuthProxy         LeafName = "client-auth-proxy"
	EtcdServer        LeafName = "etcd/server-client"
	EtcdClient        LeafName = "etcd/client"
	// EtcdPeer is also how a server proves itself on the routes of another. Its authority is the
	// only one from which nothing but a server can get a certificate.
	EtcdPeer LeafName = "etcd/peer-server-client"
)

const (
	// AuthProxyUser is the name under which the API server calls aggregated APIs.
	AuthProxyUser = "system:auth-proxy"
	// ControllersHost is the TLS server name by which the core knows its controllers' requests.
	ControllersHost = "controllers.skerry.invalid"
	// serversGroup marks a server's own certificates. The server authority signs for kubelets
	// too, but never with this organisation.
	serversGroup = "skerry:servers"
)

// ServerLeaves lists the leaves of a server with this name, peer address and API host names.
func ServerLeaves(name, peerIP string, apiHosts []string) []Leaf {
	serve := []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	client := []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	loopback := []string{"localhost", "127.0.0.1", "::1"}
	return []Leaf{
		{
			Name: Serving, Issuer: ServerCA, CommonName: "kube-apiserver", Organization: []string{serversGroup},
			Hosts: slices.Concat(loopback, []string{name, peerIP, ControllersHost}, apiHosts), Usages: serve,
		},
		{Name: Admin, Issuer: ClientCA, CommonName: "system:admin", Organization: []string{"system:masters"}, Usages: client},
		{Name: ControllerManager, Issuer: ClientCA, CommonName: "system:kube-controller-manager", Usages: client},
		{Name: Scheduler, Issuer: ClientCA, CommonName: "system:kube-scheduler", Usages: client},
		{Name: KubeletClient, Issuer: ClientCA, CommonName: "system:apiserver", Usages: client},
		{Name: AuthProxy, Issuer: RequestHeaderCA, CommonName: AuthProxyUser, Usages: client},
		{Name: EtcdServer, Issuer: EtcdServerCA, CommonName: "etcd-server", Hosts: loopback, Usages: slices.Concat(serve, client)},
		// etcd's own authentication takes the common name as the user, and cannot be turned on
		// without a user "root". So turning it on locks no component out.
		{Name: EtcdClient, Issuer: EtcdServerCA, CommonName: "root", Usages: client},
		PeerLeaf(name, peerIP),
	}
}

// PeerLeaf describes the certificate by which a server is known to the others.
func PeerLeaf(name string, hosts ...string) Leaf {
	return Leaf{
		Name: EtcdPeer, Issuer: EtcdPeerCA, CommonName: name, Organization: []string{serversGroup}, Hosts: hosts,
		Usages: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
}

// VerifyServer checks that a presented chain is a skerry server's, issued by ca for the usage.
// The host name plays no part, so a server can be reached through any balancer or alias.
func VerifyServer(chain []*x509.Certificate, ca *x509.Certificate, usage x509.ExtKeyUsage, now time.Time) error {
	if len(chain) == 0 {
		return errors.New("no certificate was presented")
	}
	_, err := chain[0].Verify(x509.VerifyOptions{Roots: PoolOf(ca), KeyUsages: []x509.ExtKeyUsage{usage}, CurrentTime: now})
	if err != nil {
		return err
	}
	if !slices.Contains(chain[0].Subject.Organization, serversGroup) {
		return errors.New("the certificate is not a skerry server's")
	}
	return nil
}
