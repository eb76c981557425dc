package server

import (
	"os"
	"runtime/debug"
	"time"
)

const (
	// gcPercent trades some CPU under load for a heap that peaks at 1.5 times its live size, not 2.
	gcPercent = 50
	// settleTime is how long after being ready a process is still doing the work of its start.
	settleTime = 10 * time.Second
)

func tuneMemory() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}

// releaseMemory returns what only the start needed, which the runtime would take minutes to do.
func releaseMemory() { debug.FreeOSMemory() }
