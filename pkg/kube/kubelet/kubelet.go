// Package kubelet runs upstream's kubelet, in the node child.
package kubelet

import (
	"context"
	"os"

	"github.com/go-logr/logr"
	logsapi "k8s.io/component-base/logs/api/v1"
	"k8s.io/kubernetes/cmd/kubelet/app"

	"skerry/pkg/logging"
)

// logFormat is how the kubelet, which sets up the whole process's log, is made to use skerry's.
const logFormat = "skerry"

type logFactory struct{ logs *logging.Stream }

func (f logFactory) Create(logsapi.LoggingConfiguration, logsapi.LoggingOptions) (logr.Logger, logsapi.RuntimeControl) {
	return f.logs.Logr("kubelet"), logsapi.RuntimeControl{Flush: func() {}}
}

// New returns the function that runs the kubelet. Call it before any other component adds its
// flags. It takes over the process's signals and its standard error, so it is for a child alone.
//
// It goes through upstream's command, since only that reads configuration files as upstream does.
func New(ctx context.Context, c Config, logs *logging.Stream) (run func() error, err error) {
	if err := logsapi.RegisterLogFormat(logFormat, logFactory{logs}, logsapi.LoggingStableOptions); err != nil {
		return nil, err
	}
	args, err := c.policy().Merge(c.userArgs())
	if err != nil {
		return nil, err
	}
	var argv []string
	for _, arg := range args {
		argv = append(argv, "--"+arg.Key+"="+arg.Value)
	}
	// Most of its flags say there that they are deprecated. The log and panics do not go through this variable.
	if os.Stderr, err = os.OpenFile(os.DevNull, os.O_WRONLY, 0); err != nil {
		return nil, err
	}
	command := app.NewKubeletCommand(ctx)
	return func() error { return command.RunE(command, argv) }, nil
}
