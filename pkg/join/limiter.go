package join

import (
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/utils/lru"
)

const (
	failureBurst = 10
	failureEvery = 3 * time.Second
	maxAddresses = 4096
)

// limiter bounds the failed logins from each address.
type limiter struct {
	mu      sync.Mutex
	buckets *lru.Cache
}

func newLimiter() *limiter { return &limiter{buckets: lru.New(maxAddresses)} }

// isLimited reports whether the address has failed too often.
func (l *limiter) isLimited(remoteAddr string, now time.Time) bool {
	_, limited := l.attempt(remoteAddr, now, func() bool { return true })
	return limited
}

// attempt runs check, which must be quick, unless the address has failed too often. A right
// password is turned away then too, or the limit would not slow a guesser at all.
func (l *limiter) attempt(remoteAddr string, now time.Time, check func() bool) (ok, limited bool) {
	from, _ := netip.ParseAddrPort(remoteAddr)
	key := from.Addr().Unmap()
	if key.Is6() {
		// One IPv6 host has a whole /64 to choose from.
		key = netip.PrefixFrom(key.WithZone(""), 64).Masked().Addr()
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	bucket := rate.NewLimiter(rate.Every(failureEvery), failureBurst)
	if known, found := l.buckets.Get(key); found {
		bucket = known.(*rate.Limiter)
	}
	if bucket.TokensAt(now) < 1 {
		return false, true
	}
	if check() {
		return true, false
	}
	bucket.AllowN(now, 1)
	l.buckets.Add(key, bucket)
	return false, false
}
