// Package lease elects the one server that runs the controllers, and fences them out when its
// time is up.
//
// The lease is a key tied to an etcd lease. Renewing it writes nothing to disk, and a standby
// sees it freed at once.
package lease

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"skerry/pkg/bootstrap"
	"skerry/pkg/datadir"
	"skerry/pkg/etcd"
	"skerry/pkg/supervisor"
)

const (
	ttlSeconds = 9
	// validFor is counted from before a renewal is sent. It is short of the TTL by the time for
	// which a deposed etcd leader may still renew leases.
	validFor    = 7 * time.Second
	renewEvery  = 1500 * time.Millisecond
	retryAfter  = 200 * time.Millisecond
	callTimeout = 1500 * time.Millisecond
)

// Holder is the lease key's value.
type Holder struct {
	ID         etcd.ID `json:"id"`
	Name       string  `json:"name"`
	Generation int64   `json:"generation"`
}

// FormatVersion implements datadir.Record.
func (Holder) FormatVersion() int { return 1 }

// mayTakeFrom reports whether the holder is sure to be running no controllers here: it is this
// server before a restart, or a server from before a restore.
func (h Holder) mayTakeFrom(value []byte) bool {
	other, err := datadir.Decode[Holder](value)
	return err == nil && (other.ID == h.ID || other.Generation < h.Generation)
}

// Lease is one server's claim. The zero value holds nothing.
type Lease struct {
	term atomic.Pointer[term]
	// taken is set once this server or another has been seen to hold the lease.
	taken atomic.Bool
}

// AwaitHolder waits until Run has found out who holds the lease.
func (l *Lease) AwaitHolder(ctx context.Context) error {
	for !l.taken.Load() {
		if err := supervisor.Sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

type term struct {
	ctx      context.Context
	deadline time.Time
}

// Admit is the fence. It reports whether the lease is held this instant, and returns a context
// that ends when it no longer is. It reads the clock, because in a process that was paused a
// request may run before the timer does.
func (l *Lease) Admit(ctx context.Context) (context.Context, context.CancelFunc, bool) {
	t := l.term.Load()
	if t == nil || t.ctx.Err() != nil || !time.Now().Before(t.deadline) {
		return nil, nil, false
	}
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(t.ctx, cancel)
	return ctx, func() { stop(); cancel() }, true
}

// Run competes for the lease until ctx ends. Each time that it wins it calls lead, with a context
// that ends with the term, and it frees the lease only after lead has returned.
func (l *Lease) Run(ctx context.Context, client *clientv3.Client, self Holder, log *logrus.Entry, lead func(context.Context)) {
	for ctx.Err() == nil {
		began := time.Now()
		id, err := l.acquire(ctx, client, self)
		switch {
		case err != nil:
			log.Debugf("Could not get the cluster lease: %v", err)
			_ = supervisor.Sleep(ctx, retryAfter)
		case id != clientv3.NoLease:
			log.Info("This server holds the cluster lease, and runs the controllers")
			l.taken.Store(true)
			l.hold(ctx, client, id, began, lead)
			if ctx.Err() == nil {
				log.Warn("The cluster lease could not be renewed in time, so the controllers here were stopped")
			}
		}
	}
}

// acquire takes the lease if it is free. If not, it waits until that may have changed, and returns NoLease.
func (l *Lease) acquire(ctx context.Context, client *clientv3.Client, self Holder) (clientv3.LeaseID, error) {
	call, cancel := context.WithTimeout(ctx, validFor/2)
	defer cancel()
	current, err := client.Get(call, bootstrap.LeaseKey)
	if err != nil {
		return clientv3.NoLease, err
	}
	var seen int64
	if len(current.Kvs) > 0 {
		if !self.mayTakeFrom(current.Kvs[0].Value) {
			l.taken.Store(true)
			// The limit covers a watch that has silently gone dead.
			watch, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), time.Minute)
			defer cancel()
			change := <-client.Watch(watch, bootstrap.LeaseKey, clientv3.WithRev(current.Header.Revision+1))
			return clientv3.NoLease, change.Err()
		}
		seen = current.Kvs[0].ModRevision
	}
	value, err := datadir.Encode(self)
	if err != nil {
		return clientv3.NoLease, err
	}
	grant, err := client.Grant(call, ttlSeconds)
	if err != nil {
		return clientv3.NoLease, err
	}
	won, err := client.Txn(call).
		If(clientv3.Compare(clientv3.ModRevision(bootstrap.LeaseKey), "=", seen)).
		Then(clientv3.OpPut(bootstrap.LeaseKey, string(value), clientv3.WithLease(grant.ID))).
		Commit()
	if err != nil || !won.Succeeded {
		return clientv3.NoLease, err
	}
	return grant.ID, nil
}

func (l *Lease) hold(parent context.Context, client *clientv3.Client, id clientv3.LeaseID, since time.Time, lead func(context.Context)) {
	ctx, end := context.WithCancel(parent)
	defer end()
	l.term.Store(&term{ctx: ctx, deadline: since.Add(validFor)})
	expiry := time.AfterFunc(time.Until(since.Add(validFor)), end)
	defer expiry.Stop()
	led := make(chan struct{})
	go func() {
		defer close(led)
		lead(ctx)
	}()

	for pause := renewEvery; supervisor.Sleep(ctx, pause) == nil; {
		sent := time.Now()
		err := renew(ctx, client, id)
		switch {
		case errors.Is(err, rpctypes.ErrLeaseNotFound):
			end()
		case err != nil:
			pause = retryAfter
		default:
			pause = renewEvery
			l.term.Store(&term{ctx: ctx, deadline: sent.Add(validFor)})
			expiry.Reset(time.Until(sent.Add(validFor)))
		}
	}
	<-led

	revoke, cancel := context.WithTimeout(context.WithoutCancel(parent), time.Second)
	defer cancel()
	_, _ = client.Revoke(revoke, id) // it runs out by itself otherwise
}

// renew extends the lease, and proves with a linearizable read that there is a quorum which agrees.
func renew(ctx context.Context, client *clientv3.Client, id clientv3.LeaseID) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if _, err := client.KeepAliveOnce(ctx, id); err != nil {
		return err
	}
	current, err := client.Get(ctx, bootstrap.LeaseKey)
	if err == nil && (len(current.Kvs) == 0 || clientv3.LeaseID(current.Kvs[0].Lease) != id) {
		return rpctypes.ErrLeaseNotFound
	}
	return err
}
