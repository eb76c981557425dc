package supervisor

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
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

// Child is this binary run again. It is restarted when it ends, and dies with its parent.
type Child struct {
	Name string
	// Args starts with the name that the process list shows.
	Args []string
	Env  []string
	// Input is written to the child's standard input, which keeps it out of the process list.
	// The pipe then stays open for as long as the parent lives; see ReadInput.
	Input []byte
	// Output is called with each line that the child writes to standard error.
	Output func(line []byte)
	Log    *logrus.Entry

	ready atomic.Bool
}

// Ready reports whether the child runs and has called SignalReady.
func (c *Child) Ready() bool { return c.ready.Load() }

// Run keeps the child running until ctx ends. It then kills the child and waits until it is gone.
func (c *Child) Run(ctx context.Context) {
	for crashes := 1; ; crashes++ {
		began := time.Now()
		err := c.runOnce(ctx)
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > steadyAfter {
			crashes = 1
		}
		pause := Backoff(crashes)
		c.Log.Warnf("The %s process ended (%v); starting it again in %s", c.Name, err, pause)
		if Sleep(ctx, pause) != nil {
			return
		}
	}
}

func (c *Child) runOnce(ctx context.Context) error {
	// The kernel sends Pdeathsig when the thread that forked ends, not the process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	cmd := exec.CommandContext(ctx, Executable())
	cmd.Args, cmd.Env = c.Args, c.Env
	// Its own process group keeps a terminal's Ctrl-C for the parent, which stops things in order.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	stdin, errIn := cmd.StdinPipe()
	stdout, errOut := cmd.StdoutPipe()
	stderr, errErr := cmd.StderrPipe()
	if err := errors.Join(errIn, errOut, errErr); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	talked := make(chan struct{})
	go func() {
		defer close(talked)
		_, _ = stdin.Write(c.Input) // a child that is gone is reported by Wait
		eachLine(stdout, func(line []byte) {
			if string(line) == readyLine {
				c.ready.Store(true)
			}
		})
	}()
	eachLine(stderr, c.Output)
	<-talked
	c.ready.Store(false)
	if err := cmd.Wait(); err != nil {
		return err
	}
	return errors.New("exit status 0")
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

const readyLine = "ready"

// SignalReady tells the parent, from inside a child, that the child is doing its work.
func SignalReady() { _, _ = fmt.Fprintln(os.Stdout, readyLine) }

// ReadInput decodes, inside a child, the JSON that its parent sent. The returned context ends when
// the parent goes, which Pdeathsig alone misses if the parent replaces itself with exec.
func ReadInput[T any](ctx context.Context, stdin io.Reader) (context.Context, T, error) {
	var input T
	if err := json.NewDecoder(stdin).Decode(&input); err != nil {
		return ctx, input, fmt.Errorf("reading the parent's instructions: %w", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, stdin)
	}()
	return ctx, input, nil
}
