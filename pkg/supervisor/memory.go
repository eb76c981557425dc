package supervisor

import (
	"os"
	"runtime/debug"
	"time"
)

const (
	// gcPercent trades some CPU under load for a heap that peaks at 1.5 times its live size, not 2.
	gcPercent = 50
	// SettleTime is how long after being ready a process is still doing the work of its start.
	SettleTime = 10 * time.Second
)

// TuneMemory is for the start of a process that runs for long.
func TuneMemory() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}

// ReleaseMemory returns what only the start needed, which the runtime would take minutes to do.
func ReleaseMemory() { debug.FreeOSMemory() }
