// Package supervisor starts components in order, stops them in reverse, and keeps child
// processes running.
package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sirupsen/logrus"
)

// Component is one part of a running process.
type Component struct {
	Name string
	// Start returns once the component is ready. Its context ends when it returns, so it bounds
	// the start alone. A component that dies later reports that through fail.
	Start func(ctx context.Context, fail func(error)) error
	// StartTimeout bounds Start. Zero is for a component that waits on other machines.
	StartTimeout time.Duration
	// Stop may be nil. It also runs after a Start that failed or was interrupted.
	Stop func(ctx context.Context) error
	// StopTimeout bounds Stop. After it the component is abandoned, and the next one is stopped.
	StopTimeout time.Duration
}

// Run starts the components in order, each once the one before is ready. It stops them in
// reverse when ctx ends or one of them fails, and returns that failure.
func Run(ctx context.Context, log *logrus.Entry, components ...Component) error {
	running, end := context.WithCancelCause(ctx)
	defer end(nil)

	begun := 0
	for _, c := range components {
		if running.Err() != nil {
			break
		}
		begun++
		log.Debugf("Starting %s", c.Name)
		if err := start(running, c, end); err != nil {
			end(err)
		}
	}
	<-running.Done()
	failure := context.Cause(running)
	if ctx.Err() != nil && errors.Is(failure, context.Cause(ctx)) {
		failure = nil
	}

	for _, c := range slices.Backward(components[:begun]) {
		if c.Stop == nil {
			continue
		}
		log.Debugf("Stopping %s", c.Name)
		if err := stop(context.WithoutCancel(ctx), c); err != nil {
			log.Warnf("Could not stop %s cleanly: %v", c.Name, err)
		}
	}
	return failure
}

func start(ctx context.Context, c Component, fail func(error)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if c.StartTimeout > 0 {
		ctx, cancel = context.WithTimeout(ctx, c.StartTimeout)
		defer cancel()
	}
	err := c.Start(ctx, fail)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("%s was not ready after %s: %w; --debug shows what it is doing", c.Name, c.StartTimeout, err)
	}
	return err
}

func stop(ctx context.Context, c Component) error {
	ctx, cancel := context.WithTimeout(ctx, c.StopTimeout)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- c.Stop(ctx) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return fmt.Errorf("it was still busy after %s", c.StopTimeout)
	}
}

// Background is a component that runs loop until it is stopped. It is ready at once.
func Background(name string, stopTimeout time.Duration, loop func(ctx context.Context)) Component {
	var cancel context.CancelFunc
	done := make(chan struct{})
	return Component{
		Name: name,
		Start: func(ctx context.Context, _ func(error)) error {
			ctx, cancel = context.WithCancel(context.WithoutCancel(ctx))
			go func() {
				defer close(done)
				loop(ctx)
			}()
			return nil
		},
		Stop: func(context.Context) error {
			cancel()
			<-done
			return nil
		},
		StopTimeout: stopTimeout,
	}
}

// Sleep pauses between two attempts. It returns early, with the reason, when ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
