package testbed

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// maxWrites and loadPause bound a writer, in count and in rate.
	maxWrites = 20_000
	loadPause = 10 * time.Millisecond
)

// Write is one write that a server acknowledged.
type Write struct {
	Name        string
	Host        *Host
	Sent, Acked time.Time
}

// Load is one writer for each of some hosts. A writer makes one request at a time and sets no
// timeout, so a request that hangs shows as a pause.
type Load struct {
	hosts   []*Host
	cancel  context.CancelFunc
	writers sync.WaitGroup

	mu    sync.Mutex
	acked []Write
}

// StartLoad starts writing ConfigMaps through each host.
func StartLoad(hosts ...*Host) *Load {
	t := hosts[0].t
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*Patience)
	l := &Load{hosts: hosts, cancel: cancel}
	t.Cleanup(l.Stop)
	run := time.Now().UnixMilli()
	for n, h := range hosts {
		configMaps := h.Kube().CoreV1().ConfigMaps("default")
		l.writers.Go(func() {
			for i := 0; i < maxWrites && ctx.Err() == nil; i++ {
				w := Write{Name: fmt.Sprintf("load-%d-%d-%d", run, n, i), Host: h, Sent: time.Now()}
				if _, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: w.Name}}, metav1.CreateOptions{}); err == nil {
					w.Acked = time.Now()
					l.mu.Lock()
					l.acked = append(l.acked, w)
					l.mu.Unlock()
				}
				time.Sleep(loadPause)
			}
		})
	}
	return l
}

// Stop ends the writers.
func (l *Load) Stop() {
	l.cancel()
	l.writers.Wait()
}

// Acked returns the writes that were acknowledged so far, in order.
func (l *Load) Acked() []Write {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.acked)
}

// AwaitWrites waits until the host has acknowledged n writes that were sent after the given time.
func (l *Load) AwaitWrites(h *Host, n int, after time.Time) {
	h.t.Helper()
	Eventually(h.t, h.Label+" acknowledges writes", func() error {
		writes := slices.DeleteFunc(l.Acked(), func(w Write) bool { return w.Host != h || !w.Sent.After(after) })
		if len(writes) < n {
			return fmt.Errorf("it has acknowledged %d of %d", len(writes), n)
		}
		return nil
	})
}

// LongestPause is the longest time between two of the host's acknowledgements, since the given time.
func (l *Load) LongestPause(h *Host, since time.Time) (longest time.Duration) {
	for _, w := range l.Acked() {
		if w.Host == h && w.Acked.After(since) {
			longest, since = max(longest, w.Acked.Sub(since)), w.Acked
		}
	}
	return longest
}

// Lost stops the load, and returns the acknowledged writes that the host does not have.
func (l *Load) Lost(h *Host) (lost []string) {
	h.t.Helper()
	l.Stop()
	have := map[string]bool{}
	configMaps := h.Kube().CoreV1().ConfigMaps("default")
	h.try("ConfigMaps are listed", func(ctx context.Context) error {
		list, err := configMaps.List(ctx, metav1.ListOptions{})
		for _, item := range list.Items {
			have[item.Name] = true
		}
		return err
	})
	for _, w := range l.Acked() {
		if !have[w.Name] {
			lost = append(lost, w.Name)
		}
	}
	return lost
}
