package testbed

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Process is a program that runs on a host.
type Process struct {
	t              testing.TB
	name           string
	cmd            *exec.Cmd
	stdout, stderr output
	done           chan struct{}
}

// output collects a stream, and wakes whoever waits for more of it.
type output struct {
	mu   sync.Mutex
	text strings.Builder
	grew chan struct{}
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.grew != nil {
		close(o.grew)
		o.grew = nil
	}
	return o.text.Write(p)
}

func (o *output) read() (string, <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.grew == nil {
		o.grew = make(chan struct{})
	}
	return o.text.String(), o.grew
}

// Exec starts any program on the host. It is killed when the test ends.
func (h *Host) Exec(path string, args ...string) *Process {
	h.t.Helper()
	p := &Process{t: h.t, name: h.Label + ": " + filepath.Base(path), cmd: exec.Command(path, args...), done: make(chan struct{})}
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = h.env, &p.stdout, &p.stderr
	// What it leaves running may keep the pipes.
	p.cmd.WaitDelay = 5 * time.Second
	started := make(chan error)
	go func() {
		defer close(p.done)
		var err error
		if h.ns != nil {
			err = h.ns.start(p.cmd)
		} else {
			// The process dies with this thread, and so with the test however that ends.
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
			err = p.cmd.Start()
		}
		if started <- err; err == nil {
			_ = p.cmd.Wait() // the exit code is read from ProcessState
		}
	}()
	must(h.t, <-started)
	h.t.Cleanup(p.Kill)
	return p
}

// Log is what the process has written to standard error.
func (p *Process) Log() string {
	text, _ := p.stderr.read()
	return text
}

// AwaitLog returns the moment that the process has logged text.
func (p *Process) AwaitLog(text string) {
	p.t.Helper()
	timeout := time.After(Patience)
	for {
		running := p.Running()
		log, grew := p.stderr.read()
		if strings.Contains(log, text) {
			return
		}
		if !running {
			p.t.Fatalf("%s ended without logging %q:\n%s", p.name, text, tail(log, 30))
		}
		select {
		case <-grew:
		case <-p.done:
		case <-timeout:
			p.t.Fatalf("%s never logged %q", p.name, text)
		}
	}
}

// Running reports whether the process has not ended.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Result is how a process ended.
type Result struct {
	Stdout, Stderr string
	// Code is -1 after a signal.
	Code int
}

// Wait waits for the process to end by itself.
func (p *Process) Wait() Result {
	p.t.Helper()
	return p.WaitUpTo(Patience)
}

// WaitUpTo is Wait for a process that has many waits of its own.
func (p *Process) WaitUpTo(limit time.Duration) Result {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(limit):
		p.t.Fatalf("%s did not end:\n%s", p.name, tail(p.Log(), 30))
	}
	stdout, _ := p.stdout.read()
	return Result{Stdout: stdout, Stderr: p.Log(), Code: p.cmd.ProcessState.ExitCode()}
}

// Signal sends the process a signal, unless it has ended.
func (p *Process) Signal(sig syscall.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(sig); !errors.Is(err, os.ErrProcessDone) {
		must(p.t, err)
	}
}

// Kill ends the process with SIGKILL, and waits until it is gone.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// PID is the process's ID, as the test sees it.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Children lists the IDs of the process's children.
func (p *Process) Children() []int {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", p.PID()))
	var pids []int
	for _, list := range lists {
		data, _ := os.ReadFile(list) // a thread may have ended
		for field := range strings.FieldsSeq(string(data)) {
			pid, _ := strconv.Atoi(field)
			pids = append(pids, pid)
		}
	}
	return pids
}

// Alive reports whether a process with this ID runs.
func Alive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func tail(text string, lines int) string {
	all := strings.Split(strings.TrimRight(text, "\n"), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}
