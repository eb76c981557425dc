package pki

import (
	"context"
	"fmt"
	"time"
)

// earliest is before any release of skerry, so a clock that says less has not been set.
const earliest = "2026-01-01"

// CheckClock refuses a time at which certificates would be born expired.
func CheckClock(now time.Time) error {
	if today := now.UTC().Format(time.DateOnly); today < earliest {
		return fmt.Errorf("this host's clock says %s, which cannot be right; set it, best with NTP", today)
	}
	return nil
}

// AwaitClock waits until a host with no clock of its own has been told the time.
func AwaitClock(ctx context.Context, now func() time.Time, say func(string)) error {
	tick := time.NewTicker(250 * time.Millisecond)
	defer tick.Stop()
	for {
		err := CheckClock(now())
		if err == nil {
			return nil
		}
		say(fmt.Sprintf("Waiting for the time before any certificate is issued: %v", err))
		select {
		case <-tick.C:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
