package supervisor

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"
)

const (
	firstBackoff = 500 * time.Millisecond
	maxBackoff   = 30 * time.Second
	// steadyAfter is how long a process must have run for its next crash to count as a first.
	steadyAfter = time.Minute
)

// Backoff is the pause after the given number of crashes in a row.
func Backoff(crashes int) time.Duration {
	return min(firstBackoff<<min(max(crashes, 1)-1, 16), maxBackoff)
}

// ChildEnv leaves out skerry's own settings, among which may be the token.
func ChildEnv() []string {
	return slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "SKERRY_") })
}

// Child is a process that is restarted when it ends, and dies with its parent.
type Child struct {
	Name string
	// Path is empty for this binary.
	Path string
	// Args starts with the name that the process list shows.
	Args []string
	Env  []string
	// Input is written to the child's standard input, which keeps it out of the process list.
	// The pipe then stays open for as long as the parent lives; see ReadInput.
	Input []byte
	// Output is called with each line that the child writes to standard error.
	Output func(line []byte)
	// BeforeRestart, if set, is called between two runs. Its error ends Run.
	BeforeRestart func(context.Context) error
	// OnReady, if set, is called whenever the child calls SignalReady.
	OnReady func()
	// Outlives says that the child is never killed. It sees its input end, and decides for itself.
	Outlives bool
	Log      *logrus.Entry

	ready atomic.Bool
}

// Ready reports whether the child runs and has called SignalReady.
func (c *Child) Ready() bool { return c.ready.Load() }

// Run keeps the child running until ctx ends. It then kills the child and waits until it is gone.
func (c *Child) Run(ctx context.Context) error {
	for crashes := 1; ; crashes++ {
		began := time.Now()
		err := c.runOnce(ctx)
		select {
		case <-ctx.Done():
			return nil
		default:
		}
		if time.Since(began) > steadyAfter {
			crashes = 1
		}
		pause := Backoff(crashes)
		c.Log.Warnf("The %s process ended (%v); starting it again in %s", c.Name, err, pause)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
		if c.BeforeRestart != nil {
			if err := c.BeforeRestart(ctx); err != nil {
				return err
			}
		}
	}
}

func (c *Child) runOnce(ctx context.Context) error {
	// The kernel sends Pdeathsig when the thread that forked ends, not the process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	cmd := exec.CommandContext(ctx, cmp.Or(c.Path, Executable()))
	cmd.Args, cmd.Env, cmd.Dir = c.Args, c.Env, c.dir()
	// Its own process group keeps a terminal's Ctrl-C for the parent, which stops things in order.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	stdin, errIn := cmd.StdinPipe()
	stdout, errOut := cmd.StdoutPipe()
	stderr, errErr := cmd.StderrPipe()
	if err := errors.Join(errIn, errOut, errErr); err != nil {
		return err
	}
	var abandoned <-chan struct{}
	if c.Outlives {
		cmd.SysProcAttr, cmd.Cancel, abandoned = &syscall.SysProcAttr{Setsid: true}, stdin.Close, ctx.Done()
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() {
		c.converse(stdin, stdout, stderr)
		ended <- cmp.Or(cmd.Wait(), errors.New("exit status 0"))
	}()
	select {
	case err := <-ended:
		return err
	case <-abandoned:
		return nil
	}
}

// dir keeps a child that outlives its parent from holding the user's directory, and its mount, busy.
func (c *Child) dir() string {
	if c.Outlives {
		return "/"
	}
	return ""
}

func (c *Child) converse(stdin io.Writer, stdout, stderr io.Reader) {
	var talk sync.WaitGroup
	talk.Go(func() {
		_, _ = stdin.Write(c.Input) // a child that is gone is reported by Wait
		eachLine(stdout, func(line []byte) {
			if string(line) == readyLine && !c.ready.Swap(true) && c.OnReady != nil {
				c.OnReady()
			}
		})
	})
	eachLine(stderr, c.Output)
	talk.Wait()
	c.ready.Store(false)
}

// eachLine passes a line longer than its buffer in pieces, so that no output can block the child.
func eachLine(r io.Reader, use func([]byte)) {
	lines := bufio.NewReaderSize(r, 64<<10)
	for {
		line, _, err := lines.ReadLine()
		if err != nil {
			return
		}
		use(line)
	}
}

// Ask runs this binary once, as a child that has one question to answer, and returns what it printed.
func Ask[T any](ctx context.Context, args, env []string, input T) (string, error) {
	data, err := json.Marshal(input)
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, Executable())
	cmd.Args, cmd.Env, cmd.Stdin = args, env, bytes.NewReader(data)
	answer, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		last, _, _ := bytes.Cut(exit.Stderr, []byte("\n"))
		err = fmt.Errorf("%w: %s", err, last)
	}
	return string(answer), err
}
