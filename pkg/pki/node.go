package pki

import (
	"crypto"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"

	"skerry/pkg/datadir"
)

const (
	nodeUserPrefix = "system:node:"
	// nodesGroup may read what kube-proxy, flannel and DNS need; see manifests/nodes.yaml.
	nodesGroup = "skerry:nodes"
)

// NodeCerts is what a node gets for its key, in PEM.
type NodeCerts struct {
	Client  string `json:"client"`
	Serving string `json:"serving"`
	// ServerCA verifies the servers, and ClientCA those who call the kubelet.
	ServerCA string `json:"serverCA"`
	ClientCA string `json:"clientCA"`
}

// IssueForNode certifies a node's own key, under its name and address alone.
func (all Authorities) IssueForNode(name string, ip netip.Addr, key crypto.PublicKey, now time.Time) (NodeCerts, error) {
	user := nodeUserPrefix + name
	client, errClient := all[ClientCA].sign(Leaf{
		Name: "a node's client certificate", CommonName: user, Organization: []string{"system:nodes", nodesGroup},
		Usages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, key, now)
	serving, errServing := all[ServerCA].sign(Leaf{
		Name: "a kubelet's certificate", CommonName: user, Hosts: []string{name, ip.String()},
		Usages: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, key, now)
	return NodeCerts{
		Client: client, Serving: serving, ServerCA: string(all[ServerCA].ChainPEM()), ClientCA: string(encodeCerts(all[ClientCA].Certificate())),
	}, errors.Join(errClient, errServing)
}

// VerifyNode returns the name of the node that a presented chain belongs to, if it is a node's.
func VerifyNode(chain []*x509.Certificate, clientCA *x509.Certificate, now time.Time) (name string, ok bool) {
	if name, ok = ClaimedNode(chain); !ok {
		return "", false
	}
	_, err := chain[0].Verify(x509.VerifyOptions{Roots: PoolOf(clientCA), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}, CurrentTime: now})
	if err != nil {
		return "", false
	}
	return name, true
}

// ClaimedNode is VerifyNode without the verifying.
func ClaimedNode(chain []*x509.Certificate) (name string, ok bool) {
	if len(chain) == 0 || !slices.Contains(chain[0].Subject.Organization, nodesGroup) {
		return "", false
	}
	return strings.CutPrefix(chain[0].Subject.CommonName, nodeUserPrefix)
}

// ParseRequest returns the key of a signing request in PEM, which proves that its sender holds that key.
func ParseRequest(text string) (crypto.PublicKey, error) {
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return nil, errors.New("it is not PEM")
	}
	request, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return nil, err
	}
	return request.PublicKey, request.CheckSignature()
}

// NodeFiles is a node's key and certificates. The one key is what makes a machine the same machine.
type NodeFiles struct{ Dir datadir.Dir }

// Key never leaves the machine.
func (f NodeFiles) Key() string { return f.Dir.Agent("tls", "node.key") }

// Client is how the node proves itself to the servers.
func (f NodeFiles) Client() string { return f.Dir.Agent("tls", "client.crt") }

// Serving is the kubelet's certificate.
func (f NodeFiles) Serving() string { return f.Dir.Agent("tls", "serving.crt") }

// ServerCA verifies the servers.
func (f NodeFiles) ServerCA() string { return f.Dir.Agent("tls", "server-ca.crt") }

// ClientCA verifies those who call the kubelet.
func (f NodeFiles) ClientCA() string { return f.Dir.Agent("tls", "client-ca.crt") }

// Kubeconfig is for all of the node's components.
func (f NodeFiles) Kubeconfig() string { return f.Dir.Agent("node.kubeconfig") }

// Request returns a signing request for the node's key, which it makes if there is none.
func (f NodeFiles) Request() (string, error) {
	text, err := os.ReadFile(f.Key())
	if errors.Is(err, fs.ErrNotExist) {
		var made string
		if _, made, err = newECKey(); err == nil {
			text = []byte(made)
			err = datadir.WriteFile(f.Key(), text, 0o600)
		}
	}
	if err != nil {
		return "", err
	}
	key, err := ParseKey(text)
	if err != nil {
		return "", fmt.Errorf("%s is damaged; delete it and this host's Node, and start again with a token", f.Key())
	}
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	return string(pem.EncodeToMemory(&pem.Block{Type: certutil.CertificateRequestBlockType, Bytes: der})), err
}

// Install stores certificates, once it has seen that they are for the node's key.
func (f NodeFiles) Install(certs NodeCerts) error {
	key, err := os.ReadFile(f.Key())
	if err != nil {
		return err
	}
	for _, cert := range []string{certs.Client, certs.Serving} {
		if _, err := (Pair{Cert: cert, Key: string(key)}).TLS(); err != nil {
			return fmt.Errorf("the server sent a certificate that this node cannot use: %w", err)
		}
	}
	for path, text := range map[string]string{f.Client(): certs.Client, f.Serving(): certs.Serving, f.ServerCA(): certs.ServerCA, f.ClientCA(): certs.ClientCA} {
		if err := datadir.WriteFile(path, []byte(text), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// NodeIdentity is a node's stored certificate, and the authority that it knows its servers by.
type NodeIdentity struct {
	Client   tls.Certificate
	ServerCA *x509.Certificate
	serving  *x509.Certificate
}

// Load returns the stored identity, unless it is missing, out of date or under another name.
func (f NodeFiles) Load(name string, now time.Time) (NodeIdentity, error) {
	client, errClient := tls.LoadX509KeyPair(f.Client(), f.Key())
	serving, errServing := tls.LoadX509KeyPair(f.Serving(), f.Key())
	authorities, errCA := certutil.CertsFromFile(f.ServerCA())
	switch {
	case errors.Join(errClient, errServing, errCA) != nil:
		return NodeIdentity{}, errors.New("this node has no certificates")
	case client.Leaf.Subject.CommonName != nodeUserPrefix+name:
		return NodeIdentity{}, fmt.Errorf("this node's certificate is for the name %s, not %s", strings.TrimPrefix(client.Leaf.Subject.CommonName, nodeUserPrefix), name)
	case now.After(client.Leaf.NotAfter):
		return NodeIdentity{}, fmt.Errorf("this node's certificate expired on %s", client.Leaf.NotAfter.Format(time.DateOnly))
	}
	return NodeIdentity{Client: client, ServerCA: authorities[0], serving: serving.Leaf}, nil
}

// Serves reports whether the kubelet's certificate is good for this address.
func (id NodeIdentity) Serves(ip netip.Addr) bool {
	return id.serving.VerifyHostname(ip.String()) == nil
}

// IsDue reports whether it is time for new certificates.
func (id NodeIdentity) IsDue(now time.Time) bool {
	return now.Add(RenewBefore).After(id.Client.Leaf.NotAfter)
}

// WriteKubeconfig aims the node's components at url. It names the certificate's files, so that
// running components pick up a renewal.
func (f NodeFiles) WriteKubeconfig(url string) error {
	data, err := clientcmd.Write(kubeconfig(
		clientcmdapi.Cluster{Server: url, CertificateAuthority: f.ServerCA()},
		clientcmdapi.AuthInfo{ClientCertificate: f.Client(), ClientKey: f.Key()},
	))
	if err != nil {
		return err
	}
	return datadir.WriteFile(f.Kubeconfig(), data, 0o600)
}
