package supervisor

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"

	"skerry/pkg/datadir"
)

const (
	// crashesVar carries the count of crashes in a row across exec, since the disk may be full.
	crashesVar = "_SKERRY_CRASHES"
	maxCrashes = 5
)

// Core starts the whole process again, for the errors after which etcd or Kubernetes insists on exiting.
type Core struct {
	// Record is the file that keeps the last cause.
	Record string
	Argv   []string
	Env    []string
	Log    *logrus.Entry

	once    sync.Mutex
	began   time.Time
	crashes int
}

type crash struct {
	Time  time.Time `json:"time"`
	Cause string    `json:"cause"`
}

func (crash) FormatVersion() int { return 1 }

// Resume is the first call in a process. After a Restart it backs off, and collects the children
// of the process's earlier life.
func (c *Core) Resume(ctx context.Context) error {
	defer func() { c.began = time.Now() }()
	if c.crashes, _ = strconv.Atoi(os.Getenv(crashesVar)); c.crashes == 0 {
		return nil
	}
	err := Sleep(ctx, Backoff(c.crashes))
	for {
		if pid, _ := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); pid <= 0 {
			return err
		}
	}
}

// Restart records the cause and replaces the process with a new run of itself, under the same
// process ID. It never returns. While the process is stopping it just blocks, and after too many
// crashes in a row it exits.
func (c *Core) Restart(ctx context.Context, cause string) {
	c.once.Lock()
	if ctx.Err() != nil {
		select {}
	}
	if time.Since(c.began) > 2*steadyAfter {
		c.crashes = 0
	}
	_ = datadir.WriteRecord(c.Record, crash{Time: time.Now().UTC(), Cause: cause}) // the log has it too
	if c.crashes++; c.crashes >= maxCrashes {
		c.Log.Errorf("Giving up after %d fatal errors in a row, the last in %s; check this host's disk and free space, and see --debug", c.crashes, cause)
		os.Exit(1)
	}
	c.Log.Errorf("Starting again after a fatal error in %s", cause)
	// Of two entries with one name, the first counts.
	env := append([]string{fmt.Sprintf("%s=%d", crashesVar, c.crashes)}, c.Env...)
	c.Log.Errorf("Could not start again: %v", syscall.Exec(Executable(), c.Argv, env))
	os.Exit(1)
}

// Executable is the running binary, even after an upgrade has replaced its file. It prefers the
// binary's own path, from which the kernel takes a process's name.
func Executable() string {
	const self = "/proc/self/exe"
	path, _ := os.Executable()
	named, errNamed := os.Stat(path)
	running, errRunning := os.Stat(self)
	if errNamed == nil && errRunning == nil && os.SameFile(named, running) {
		return path
	}
	return self
}
