// Package datastore follows the members of an external etcd, and relays this host's components
// to a healthy one.
package datastore

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"skerry/pkg/config"
	"skerry/pkg/datadir"
	"skerry/pkg/etcd"
	"skerry/pkg/supervisor"
)

const (
	surveyEvery   = 2 * time.Second
	surveyTimeout = 2 * time.Second
	// strikes is how many surveys in a row a member must fail to lose its connections. One
	// failure may be only an election.
	strikes = 2
)

// remembered lets a server start after every member that it was given has been replaced.
type remembered struct {
	Configured []string `json:"configured"`
	Learned    []string `json:"learned"`
}

func (remembered) FormatVersion() int { return 1 }

// endpoint is one client URL of the datastore.
type endpoint struct {
	client *clientv3.Client
	// status is nil if the last survey got no answer.
	status   *clientv3.StatusResponse
	failures int
	// usable ends when the endpoint should lose its connections.
	usable context.Context
	evict  context.CancelFunc
}

// Datastore is an external etcd.
type Datastore struct {
	configured   []string
	tls          *tls.Config
	presentsCert bool
	dir          datadir.Dir
	log          *zap.Logger

	mu        sync.Mutex
	endpoints map[string]*endpoint
	members   []etcd.Peer
	learned   []string
	clusterID uint64
}

// LoadTLS reads the files with which to reach the datastore.
func LoadTLS(cfg config.Datastore) (*tls.Config, error) {
	tlsConfig, err := transport.TLSInfo{CertFile: cfg.CertFile, KeyFile: cfg.KeyFile, TrustedCAFile: cfg.CAFile}.ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("reading the datastore's certificates: %w; check --datastore-cafile, --datastore-certfile and --datastore-keyfile", err)
	}
	return tlsConfig, nil
}

// Open prepares to reach the datastore. It makes no connection and writes nothing.
func Open(cfg config.Datastore, dir datadir.Dir, log *zap.Logger) (*Datastore, error) {
	tlsConfig, err := LoadTLS(cfg)
	if err != nil {
		return nil, err
	}
	d := &Datastore{configured: cfg.Endpoints, tls: tlsConfig, presentsCert: cfg.CertFile != "", dir: dir, log: log, endpoints: map[string]*endpoint{}}
	known, err := datadir.ReadRecord[remembered](dir.Endpoints())
	if known != nil && slices.Equal(known.Configured, cfg.Endpoints) {
		d.learned = known.Learned
	}
	return d, err
}

// Close drops every connection.
func (d *Datastore) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.keepOnly(nil)
}

// Reach surveys the datastore once, and returns a client of a healthy member or says why there is none.
func (d *Datastore) Reach(ctx context.Context) (*clientv3.Client, error) {
	if client := d.survey(ctx); client != nil {
		return client, nil
	}
	return nil, d.diagnose(ctx)
}

// Follow keeps the endpoints in step with the datastore's membership and health until ctx ends.
func (d *Datastore) Follow(ctx context.Context) {
	var saved []string
	for {
		d.survey(ctx)
		// Only this goroutine changes learned from here on.
		if !slices.Equal(saved, d.learned) && datadir.WriteRecord(d.dir.Endpoints(), remembered{d.configured, d.learned}) == nil {
			saved = d.learned
		}
		if supervisor.Sleep(ctx, surveyEvery) != nil {
			return
		}
	}
}

// survey asks every endpoint how it is, and a healthy one for the members. It returns that one's client.
func (d *Datastore) survey(ctx context.Context) *clientv3.Client {
	d.mu.Lock()
	d.keepOnly(slices.Concat(d.configured, d.learned))
	endpoints := maps.Clone(d.endpoints)
	d.mu.Unlock()

	var wg sync.WaitGroup
	for url, e := range endpoints {
		wg.Go(func() { d.record(url, e, askStatus(ctx, e.client)) })
	}
	wg.Wait()

	d.mu.Lock()
	healthy := d.healthy()
	for _, e := range endpoints {
		if e.failures >= strikes && len(healthy) > 0 {
			e.evict()
			e.usable, e.evict = context.WithCancel(context.Background())
		}
	}
	d.mu.Unlock()
	if len(healthy) == 0 {
		return nil
	}
	client := endpoints[healthy[0]].client
	d.learn(ctx, client)
	return client
}

// keepOnly makes the set of endpoints match urls.
func (d *Datastore) keepOnly(urls []string) {
	for url, e := range d.endpoints {
		if !slices.Contains(urls, url) {
			e.evict()
			_ = e.client.Close()
			delete(d.endpoints, url)
		}
	}
	for _, url := range urls {
		if d.endpoints[url] != nil {
			continue
		}
		if client, err := etcd.NewClient([]string{url}, d.tlsFor(url), d.log); err == nil {
			e := &endpoint{client: client}
			e.usable, e.evict = context.WithCancel(context.Background())
			d.endpoints[url] = e
		}
	}
}

func (d *Datastore) tlsFor(url string) *tls.Config {
	if isTLS(url) {
		return d.tls.Clone()
	}
	return nil
}

func isTLS(url string) bool { return strings.HasPrefix(url, "https://") }

func askStatus(ctx context.Context, client *clientv3.Client) *clientv3.StatusResponse {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	// The client's own Status would open a new connection each time.
	status, err := clientv3.NewMaintenanceFromMaintenanceClient(clientv3.RetryMaintenanceClient(client, client.ActiveConnection()), client).Status(ctx, "")
	if err != nil {
		return nil
	}
	return status
}

func (d *Datastore) record(url string, e *endpoint, status *clientv3.StatusResponse) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if e.status = status; status != nil && slices.Contains(d.configured, url) {
		d.clusterID = status.Header.ClusterId
	}
	if e.failures++; d.serves(e) {
		e.failures = 0
	}
}

// serves checks the cluster's ID because a member may advertise an address, such as localhost, at
// which this host finds another etcd.
func (d *Datastore) serves(e *endpoint) bool {
	s := e.status
	return s != nil && s.Leader != 0 && !s.IsLearner && (d.clusterID == 0 || s.Header.ClusterId == d.clusterID)
}

// healthy lists the endpoints that serve, the configured ones first.
func (d *Datastore) healthy() []string {
	var urls []string
	for _, url := range slices.Concat(d.configured, d.learned) {
		if e := d.endpoints[url]; e != nil && d.serves(e) && !slices.Contains(urls, url) {
			urls = append(urls, url)
		}
	}
	return urls
}

func (d *Datastore) learn(ctx context.Context, client *clientv3.Client) {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	list, err := client.MemberList(ctx)
	if err != nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.clusterID, d.members, d.learned = list.Header.ClusterId, nil, nil
	// A datastore that the user reaches with TLS is never reached without it.
	allowPlain := !slices.ContainsFunc(d.configured, isTLS)
	for _, m := range list.Members {
		d.members = append(d.members, etcd.Peer{ID: etcd.ID(m.ID), Name: m.Name, URL: strings.Join(m.PeerURLs, ","), Learner: m.IsLearner})
		for _, url := range m.ClientURLs {
			if isTLS(url) || allowPlain && strings.HasPrefix(url, "http://") {
				d.learned = append(d.learned, url)
			}
		}
	}
	slices.Sort(d.learned)
}

// ErrTLS marks a failure of TLS, which waiting will not mend.
var ErrTLS = errors.New("check --datastore-cafile, --datastore-certfile and --datastore-keyfile")

// diagnose says why no member serves. gRPC reports every cause as a timeout.
func (d *Datastore) diagnose(ctx context.Context) error {
	var cause error
	for _, url := range d.configured {
		err := d.probe(ctx, url)
		switch {
		case err == nil:
			return fmt.Errorf("%s is open, but no etcd with a leader answers there", url)
		case isTLSFailure(err) && cause == nil:
			cause = fmt.Errorf("TLS with the datastore at %s failed (%w); %w", url, err, ErrTLS)
		case !isTLSFailure(err):
			cause = err
		}
	}
	return cause
}
