package pki_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"skerry/pkg/pki"
	"skerry/tests/fixture"
)

func TestABoardThatBootsIn1970WaitsForTheTime(t *testing.T) {
	authority := fixture.Must(fixture.Secrets(t).Bundle.Roots.Parse())[pki.EtcdPeerCA]
	clock, said := time.Unix(40, 0), 0
	if _, err := authority.Issue(pki.PeerLeaf("a"), clock); err == nil {
		t.Error("a certificate was issued in 1970")
	}
	err := pki.AwaitClock(t.Context(), func() time.Time { return clock }, func(message string) {
		if !strings.Contains(message, "1970-01-01") {
			t.Errorf("it said %q", message)
		}
		if said++; said == 2 {
			clock = time.Now()
		}
	})
	if err != nil || said != 2 {
		t.Errorf("it went on after %d waits, with %v", said, err)
	}

	stopped, stop := context.WithCancel(t.Context())
	if pki.AwaitClock(stopped, func() time.Time { return time.Unix(40, 0) }, func(string) { stop() }) == nil {
		t.Error("a wait that was stopped counts as the time being set")
	}
}
