// Package balancer gives a node's components one loopback address for the API, and carries their
// connections to a server that works. It passes TLS through.
package balancer

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
)

const (
	probeEvery   = 2 * time.Second
	probeTimeout = 3 * time.Second
	dialTimeout  = 3 * time.Second
)

// Balancer uses one server at a time, and stays with it for as long as it is ready.
type Balancer struct {
	// Ready asks a server whether it can serve the API.
	Ready func(ctx context.Context, url string) error
	// Home, if set, is the server to use whenever it is ready.
	Home string
	Log  *logrus.Entry

	mu      sync.Mutex
	servers []string
	current string
	// open is the connections to servers, with the server of each.
	open map[net.Conn]string
}

// SetServers replaces the list of URLs.
func (b *Balancer) SetServers(urls []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	// Each node has its own order, which spreads the nodes over the servers.
	b.servers = slices.Clone(urls)
	rand.Shuffle(len(b.servers), func(i, j int) { b.servers[i], b.servers[j] = b.servers[j], b.servers[i] })
}

// Servers lists the servers, the one in use first.
func (b *Balancer) Servers() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	var ordered []string
	for _, url := range slices.Concat([]string{b.current, b.Home}, b.servers) {
		if url != "" && !slices.Contains(ordered, url) {
			ordered = append(ordered, url)
		}
	}
	return ordered
}

// Serve carries the listener's connections until ctx ends, and then closes them all.
func (b *Balancer) Serve(ctx context.Context, listener net.Listener) {
	var work sync.WaitGroup
	defer work.Wait()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	work.Go(func() { b.watch(ctx) })
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			// Out of file descriptors, which passes.
			time.Sleep(100 * time.Millisecond)
			continue
		}
		work.Go(func() { b.carry(ctx, conn) })
	}
}

func (b *Balancer) carry(ctx context.Context, client net.Conn) {
	defer client.Close()
	server := b.dial(ctx)
	if server == nil {
		return
	}
	hangUp := func() {
		_ = server.Close()
		_ = client.Close()
	}
	defer context.AfterFunc(ctx, hangUp)()
	var both sync.WaitGroup
	for _, way := range [][2]net.Conn{{server, client}, {client, server}} {
		both.Go(func() {
			_, _ = io.Copy(way[0], way[1]) // either side's failure ends the connection, as its end does
			hangUp()
		})
	}
	both.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.open, server)
}

func (b *Balancer) dial(ctx context.Context) net.Conn {
	for _, url := range b.Servers() {
		if conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", strings.TrimPrefix(url, "https://")); err == nil {
			b.mu.Lock()
			defer b.mu.Unlock()
			if b.open == nil {
				b.open = map[net.Conn]string{}
			}
			b.open[conn] = url
			return conn
		}
	}
	return nil
}

func (b *Balancer) watch(ctx context.Context) {
	tick := time.NewTicker(probeEvery)
	defer tick.Stop()
	for {
		// While no server is ready, a connection that may come back is better than none.
		if url := b.choose(ctx); url != "" {
			b.use(url)
		}
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
	}
}

// choose returns the server to use, or nothing if none is ready.
func (b *Balancer) choose(ctx context.Context) string {
	b.mu.Lock()
	favourites := slices.Compact([]string{b.Home, b.current})
	b.mu.Unlock()
	for _, url := range favourites {
		if url != "" && b.firstReady(ctx, []string{url}) != "" {
			return url
		}
	}
	return b.firstReady(ctx, b.Servers())
}

// firstReady asks all at once, and returns the earliest in the list that is ready.
func (b *Balancer) firstReady(ctx context.Context, urls []string) string {
	var probes sync.WaitGroup
	defer probes.Wait()
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	answers := make([]chan error, len(urls))
	for i, url := range urls {
		answers[i] = make(chan error, 1)
		probes.Go(func() { answers[i] <- b.Ready(ctx, url) })
	}
	for i, url := range urls {
		if <-answers[i] == nil {
			return url
		}
	}
	return ""
}

// use drops the connections to every other server. A dead server closes none, and Kubernetes'
// clients would wait on them for longer than a Node may be silent.
func (b *Balancer) use(url string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if url != b.current && b.current != "" {
		b.Log.Infof("This node now uses the server at %s", url)
	}
	b.current = url
	for conn, to := range b.open {
		if to != url {
			_ = conn.Close()
		}
	}
}
