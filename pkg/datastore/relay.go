package datastore

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"

	"skerry/pkg/pki"
	"skerry/pkg/supervisor"
)

// Relay is a loopback port that looks like a built-in member's, with the same mutual TLS, and
// leads to a healthy member of the datastore. The API server takes its endpoints once, at its
// start, so this is how it follows the membership.
type Relay struct {
	listener net.Listener
	store    *Datastore
}

// NewRelay opens the port.
func (d *Datastore) NewRelay(files pki.Files) (*Relay, error) {
	tlsConfig, err := transport.TLSInfo{
		CertFile: files.Cert(pki.EtcdServer), KeyFile: files.Key(pki.EtcdServer), TrustedCAFile: files.Trust(pki.EtcdServerCA), ClientCertAuth: true,
	}.ServerConfig()
	if err != nil {
		return nil, err
	}
	listener, err := tls.Listen("tcp", "127.0.0.1:0", tlsConfig)
	if err != nil {
		return nil, err
	}
	return &Relay{listener: listener, store: d}, nil
}

// URL is the relay's address.
func (r *Relay) URL() string { return "https://" + r.listener.Addr().String() }

// Serve relays until ctx ends.
func (r *Relay) Serve(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	context.AfterFunc(ctx, func() { _ = r.listener.Close() })
	for {
		conn, err := r.listener.Accept()
		if err == nil {
			wg.Go(func() { r.relay(ctx, conn.(*tls.Conn)) })
		} else if supervisor.Sleep(ctx, 100*time.Millisecond) != nil {
			return
		}
	}
}

func (r *Relay) relay(ctx context.Context, local *tls.Conn) {
	defer local.Close()
	handshake, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if local.HandshakeContext(handshake) != nil {
		return
	}
	remote, usable := r.store.connect(ctx)
	if remote == nil {
		return
	}
	ended := make(chan struct{}, 2)
	var wg sync.WaitGroup
	for _, pipe := range [][2]net.Conn{{local, remote}, {remote, local}} {
		wg.Go(func() {
			_, _ = io.Copy(pipe[0], pipe[1])
			ended <- struct{}{}
		})
	}
	select {
	case <-ended:
	case <-usable.Done():
	case <-ctx.Done():
	}
	_, _ = local.Close(), remote.Close()
	wg.Wait()
}

// connect dials the first member that takes the call, trying the healthy ones first.
func (d *Datastore) connect(ctx context.Context) (net.Conn, context.Context) {
	d.mu.Lock()
	urls := d.healthy()
	if len(urls) == 0 {
		urls = slices.Clone(d.configured)
	}
	usable := map[string]context.Context{}
	for url, e := range d.endpoints {
		usable[url] = e.usable
	}
	d.mu.Unlock()
	for _, url := range urls {
		if usable[url] == nil {
			continue
		}
		if conn, err := d.dial(ctx, url); err == nil {
			return conn, usable[url]
		}
	}
	return nil, nil
}

func (d *Datastore) dial(ctx context.Context, url string) (net.Conn, error) {
	_, addr, _ := strings.Cut(strings.TrimSuffix(url, "/"), "://")
	dialer := &net.Dialer{Timeout: surveyTimeout}
	cfg := d.tlsFor(url)
	if cfg == nil {
		return dialer.DialContext(ctx, "tcp", addr)
	}
	cfg.NextProtos = []string{"h2"}
	return (&tls.Dialer{NetDialer: dialer, Config: cfg}).DialContext(ctx, "tcp", addr)
}

// probe connects and reads, because in TLS 1.3 a client hears only then that it was rejected.
func (d *Datastore) probe(ctx context.Context, url string) error {
	conn, err := d.dial(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now().Add(500 * time.Millisecond))
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	return nil
}

func isTLSFailure(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	op, _ := errors.AsType[*net.OpError](err)
	return untrusted || op != nil && op.Op == "remote error"
}
