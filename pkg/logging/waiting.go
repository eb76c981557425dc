package logging

import (
	"time"

	"github.com/sirupsen/logrus"
)

const waitingEvery = 30 * time.Second

// Waiting reports the reason for a wait from inside a retry loop: when it changes, and twice a minute.
type Waiting struct {
	Log  *logrus.Entry
	said map[string]time.Time
}

// Say logs the message unless it was logged a moment ago.
func (w *Waiting) Say(message string) {
	if at, ok := w.said[message]; ok && time.Since(at) < waitingEvery {
		return
	}
	if w.said == nil || len(w.said) >= maxRecent {
		w.said = map[string]time.Time{}
	}
	w.said[message] = time.Now()
	w.Log.Info(message)
}
