package supervisor

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/sirupsen/logrus"

	"skerry/pkg/logging"
	"skerry/pkg/memory"
)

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

// Instructions is the input of a child that Serve runs.
type Instructions[T any] struct {
	Config T    `json:"config"`
	Debug  bool `json:"debug"`
}

// Work is what a child is for. It calls ready once it is doing that.
type Work[T any] func(ctx context.Context, cfg T, logs *logging.Stream, ready func()) error

// Serve is the whole life of a child. It reports its own failure, as a log line for the parent,
// and returns whether it ended well.
func Serve[T any](ctx context.Context, name string, work Work[T]) bool {
	ctx, in, err := ReadInput[Instructions[T]](ctx, os.Stdin)
	logs := logging.New(os.Stderr, logging.JSON, in.Debug)
	if err == nil {
		logs.CaptureGlobals(name)
		memory.Tune()
		time.AfterFunc(memory.SettleTime, func() { logs.SetUp(true) })
		err = work(ctx, in.Config, logs, func() {
			SignalReady()
			time.AfterFunc(memory.SettleTime, memory.Release)
		})
	}
	if err != nil {
		logs.ShowHeld()
		logs.For(name).Log(logrus.FatalLevel, err)
	}
	return err == nil
}

// Self returns a child that runs a hidden command of this binary, whose log becomes part of logs.
func Self[T any](command string, cfg T, logs *logging.Stream) *Child {
	input, _ := json.Marshal(Instructions[T]{Config: cfg, Debug: logs.IsDebug()}) // plain data
	return &Child{Name: command, Args: []string{"skerry", command}, Env: ChildEnv(), Input: input, Output: logs.Relay(command), Log: logs.For("supervisor")}
}
