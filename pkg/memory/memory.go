// Package memory keeps small the processes that run for long.
package memory

import (
	"fmt"
	"os"
	"regexp"
	"runtime/debug"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// gcPercent trades some CPU under load for a heap that peaks at 1.5 times its live size, not 2.
	gcPercent = 50
	// SettleTime is how long after being ready a process is still doing the work of its start.
	SettleTime = 10 * time.Second
)

// Tune is for the start of a process that runs for long.
func Tune() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}

// Setting is Tune as a variable, for Go programs that are not skerry's.
func Setting() string { return fmt.Sprint("GOGC=", gcPercent) }

// Release returns what only the start needed, which the runtime would take minutes to do.
func Release() {
	debug.FreeOSMemory()
	unmapBinary()
}

// unmapBinary lets go of the binary's pages: the compressed runtime, and the code that initialised
// every component in it. They stay in the page cache, from which those still in use come back at
// once, and the rest are the first memory that the kernel takes for pods.
func unmapBinary() {
	smaps, _ := os.ReadFile("/proc/self/smaps") // without it, the pages stay
	// A mapping that has anonymous pages was written to, and would lose that.
	mapping := regexp.MustCompile(`(?m)^([0-9a-f]+)-([0-9a-f]+) r[-x]{2}p \S+ \S+ [1-9].*\n(?:[A-Z].*\n)*?Anonymous: +(\d+) kB`)
	for _, m := range mapping.FindAllStringSubmatch(string(smaps), -1) {
		start, errStart := strconv.ParseUint(m[1], 16, 64)
		end, errEnd := strconv.ParseUint(m[2], 16, 64)
		if errStart == nil && errEnd == nil && m[3] == "0" {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, uintptr(start), uintptr(end-start), unix.MADV_DONTNEED) // it is only advice
		}
	}
}
