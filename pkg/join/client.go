package join

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"skerry/pkg/bootstrap"
	"skerry/pkg/etcd"
	"skerry/pkg/pki"
	"skerry/pkg/status"
)

// Client calls the routes of one server of a known cluster.
type Client struct {
	url            string
	http           *http.Client
	user, password string
}

// NewPeerClient returns a client that proves itself with a server's certificate. Aim it with At.
func NewPeerClient(serverCA *x509.Certificate, cert tls.Certificate) Client {
	return Client{http: newHTTPClient(verifying(serverCA, &cert, time.Now))}
}

// NewBundleClient is NewPeerClient for a host that has the bundle but has stored nothing yet.
func NewBundleClient(b bootstrap.Bundle, name string) (Client, error) {
	authorities, err := b.Roots.Parse()
	if err != nil {
		return Client{}, err
	}
	pair, err := authorities[pki.EtcdPeerCA].Issue(pki.PeerLeaf(name), time.Now())
	if err != nil {
		return Client{}, err
	}
	cert, err := pair.TLS()
	return NewPeerClient(authorities[pki.ServerCA].Certificate(), cert), err
}

// LoadPeerClient is NewPeerClient with the files of a data directory.
func LoadPeerClient(files pki.Files) (Client, error) {
	caPEM, err := os.ReadFile(files.Trust(pki.ServerCA))
	if err != nil {
		return Client{}, err
	}
	chain, err := pki.ParseCerts(caPEM)
	if err != nil {
		return Client{}, err
	}
	cert, err := files.Load(pki.EtcdPeer)
	return NewPeerClient(chain[0], cert), err
}

// At returns a client for another server of the same cluster.
func (c Client) At(url string) Client {
	c.url = url
	return c
}

// URL is the server that the client calls.
func (c Client) URL() string { return c.url }

func ask[Out any](ctx context.Context, c Client, method, path string, in any) (Out, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var out Out
	response, err := c.send(ctx, method, path, in)
	if err != nil {
		return out, err
	}
	defer response.Body.Close()
	return out, readJSON(c.url, response, &out)
}

func (c Client) onMember(ctx context.Context, path string, m memberRef) error {
	_, err := ask[struct{}](ctx, c, http.MethodPost, path, m)
	return err
}

// Secrets fetches the bundle and its keys.
func (c Client) Secrets(ctx context.Context) (bootstrap.Secrets, error) {
	raw, err := ask[json.RawMessage](ctx, c, http.MethodGet, pathBootstrap, nil)
	if err != nil {
		return bootstrap.Secrets{}, err
	}
	secrets, err := bootstrap.ParseSecrets(raw)
	if err != nil {
		return bootstrap.Secrets{}, Refuse("cannot use the bundle from %s: %v", c.url, err)
	}
	return secrets, nil
}

// Check asks whether the candidate could join.
func (c Client) Check(ctx context.Context, candidate Candidate) (Welcome, error) {
	return ask[Welcome](ctx, c, http.MethodPost, pathCheck, candidate)
}

// Add enters the candidate as a learner. It may be repeated.
func (c Client) Add(ctx context.Context, candidate Candidate) (Welcome, error) {
	return ask[Welcome](ctx, c, http.MethodPost, pathAdd, candidate)
}

// Promote makes a learner a voter. It may be repeated.
func (c Client) Promote(ctx context.Context, id etcd.ID) error {
	return c.onMember(ctx, pathPromote, memberRef{ID: id})
}

// Withdraw removes a learner.
func (c Client) Withdraw(ctx context.Context, id etcd.ID) error {
	return c.onMember(ctx, pathWithdraw, memberRef{ID: id})
}

// Remove takes a server out of the cluster.
func (c Client) Remove(ctx context.Context, name string) error {
	return c.onMember(ctx, pathRemove, memberRef{Name: name})
}

// Status asks for the server's view of the whole cluster.
func (c Client) Status(ctx context.Context) (status.Report, error) {
	return ask[status.Report](ctx, c, http.MethodGet, pathStatus, nil)
}

// surveyTimeout leaves a server time to find out that it has no quorum, and to say so.
const surveyTimeout = 4 * time.Second

// Survey asks the servers about themselves, all at once. The answer of one that gives none is nil.
func (c Client) Survey(ctx context.Context, servers []bootstrap.Server) []*status.Self {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	answers := make([]*status.Self, len(servers))
	var wg sync.WaitGroup
	for i, s := range servers {
		if s.URL == "" {
			continue
		}
		wg.Go(func() {
			if self, err := ask[status.Self](ctx, c.At(s.URL), http.MethodGet, pathSelf, nil); err == nil {
				answers[i] = &self
			}
		})
	}
	wg.Wait()
	return answers
}

// Snapshot opens a stream of the server's database, and gives its length.
func (c Client) Snapshot(ctx context.Context) (io.ReadCloser, int64, error) {
	response, err := c.send(ctx, http.MethodGet, pathSnapshot, nil)
	if err != nil {
		return nil, 0, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		_, err := readBody(c.url, response)
		return nil, 0, err
	}
	return response.Body, response.ContentLength, nil
}
