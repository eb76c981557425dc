package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
)

func quiet() *logrus.Entry {
	log := logrus.New()
	log.SetOutput(io.Discard)
	return logrus.NewEntry(log)
}

type trace struct {
	mu    sync.Mutex
	steps []string
}

func (tr *trace) add(step string) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.steps = append(tr.steps, step)
}

func (tr *trace) component(name string, start func(context.Context, func(error)) error) Component {
	return Component{
		Name: name, StartTimeout: time.Minute, StopTimeout: time.Second,
		Start: func(ctx context.Context, fail func(error)) error {
			tr.add("+" + name)
			return start(ctx, fail)
		},
		Stop: func(context.Context) error {
			tr.add("-" + name)
			return nil
		},
	}
}

func fine(context.Context, func(error)) error { return nil }

func hang(ctx context.Context, _ func(error)) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestRunStartsInOrderAndStopsInReverse(t *testing.T) {
	for name, c := range map[string]struct {
		second       func(context.Context, func(error)) error
		signalAfter  time.Duration
		steps, error string
	}{
		"a signal":            {fine, time.Hour, "+a +b +c -c -b -a", "<nil>"},
		"a signal in a start": {hang, time.Second, "+a +b -b -a", "<nil>"},
		"a start that hangs":  {hang, time.Hour, "+a +b -b -a", "b was not ready after 1m0s"},
		"a start that fails":  {func(context.Context, func(error)) error { return errors.New("broken") }, time.Hour, "+a +b -b -a", "broken"},
		"a death when running": {func(_ context.Context, fail func(error)) error {
			time.AfterFunc(time.Minute, func() { fail(errors.New("died")) })
			return nil
		}, time.Hour, "+a +b +c -c -b -a", "died"},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, signal := context.WithCancel(t.Context())
			defer time.AfterFunc(c.signalAfter, signal).Stop()
			var tr trace
			err := Run(ctx, quiet(), tr.component("a", fine), tr.component("b", c.second), tr.component("c", fine))
			if steps := strings.Join(tr.steps, " "); steps != c.steps || !strings.HasPrefix(fmt.Sprint(err), c.error) {
				t.Errorf("%s: got %q, %v", name, steps, err)
			}
		})
	}
}

func TestStopThatHangsIsAbandonedAtItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tr trace
		stuck, release := tr.component("b", func(context.Context, func(error)) error { return io.EOF }), make(chan struct{})
		defer close(release)
		stuck.Stop = func(context.Context) error { <-release; return nil }
		began := time.Now()
		_ = Run(t.Context(), quiet(), tr.component("a", fine), stuck)
		if steps := strings.Join(tr.steps, " "); steps != "+a +b -a" || time.Since(began) != stuck.StopTimeout {
			t.Errorf("got %q after %s", steps, time.Since(began))
		}
	})
}

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	if got := fmt.Sprint(Backoff(1), Backoff(2), Backoff(3), Backoff(7), Backoff(1000)); got != "500ms 1s 2s 30s 30s" {
		t.Error(got)
	}
}

func TestMain(m *testing.M) {
	if os.Args[0] == "echo-and-crash" {
		_, input, _ := ReadInput[string](context.Background(), os.Stdin)
		fmt.Fprintln(os.Stderr, input)
		os.Exit(3)
	}
	os.Exit(m.Run())
}

func TestChildGetsItsInputAgainAfterEachCrash(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var lines []string
	child := Child{Args: []string{"echo-and-crash"}, Input: []byte("\"hello\"\n"), Log: quiet(), Output: func(line []byte) {
		if lines = append(lines, string(line)); len(lines) == 2 {
			cancel()
		}
	}}
	if err := child.Run(ctx); err != nil {
		t.Error(err)
	}
	if got := strings.Join(lines, " "); got != "hello hello" || child.Ready() {
		t.Errorf("got %q", got)
	}
}
