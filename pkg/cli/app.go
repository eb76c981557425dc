// Package cli is skerry's commands: flags in, typed options out, and printing.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"skerry/pkg/config"
	"skerry/pkg/logging"
	"skerry/pkg/version"
)

// The exit codes.
const (
	exitOK      = 0
	exitFailure = 1
	exitUsage   = 2
)

// usageError is a command line that makes no sense.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// errReported is a failure that the command has already explained.
var errReported = errors.New("reported")

// run is one invocation of the binary.
type run struct {
	argv []string
	// jsonLog is set once a command logs in JSON, so that its last word is JSON too.
	jsonLog *logging.Stream
}

// Main runs the command that argv names, and returns the exit code.
func Main(argv []string) int {
	r := &run{argv: argv}
	args := argv[1:]
	if name := filepath.Base(argv[0]); slices.Contains([]string{"kubectl", "etcdctl", "crictl", "ctr"}, name) {
		args = append([]string{name}, args...)
	}
	app := r.newApp()
	args, err := withInstallWords(args)
	if err == nil {
		args, err = arrange(app.Commands, args)
	}
	if err == nil {
		err = app.Run(append([]string{app.Name}, args...))
	}
	if err == nil {
		return exitOK
	}
	// Joined errors, ours and upstream's, come as several lines.
	message := strings.ReplaceAll(err.Error(), "\n", "; ")
	switch {
	case errors.Is(err, errReported):
	case r.jsonLog != nil:
		r.jsonLog.For("skerry").Error(message)
	default:
		fmt.Fprintln(os.Stderr, "skerry:", message)
	}
	if _, usage := errors.AsType[usageError](err); usage {
		return exitUsage
	}
	return exitFailure
}

func (r *run) newApp() *cli.App {
	app := &cli.App{
		Name:                      "skerry",
		HelpName:                  "skerry",
		Usage:                     "a lightweight Kubernetes server in one file, with etcd inside",
		Version:                   version.Current().String(),
		DisableSliceFlagSeparator: true,
		ExitErrHandler:            func(*cli.Context, error) {},
		Commands: append([]*cli.Command{
			r.serverCommand(), r.agentCommand(), kubectlCommand(), crictlCommand(), ctrCommand(), etcdctlCommand(), statusCommand(), doctorCommand(),
			memberCommand(), tokenCommand(), r.snapshotCommand(), r.configCommand(), r.serviceCommand(), fleetCommand(), completionCommand(), completeCommand(), referenceCommand(),
		}, childCommands()...),
	}
	walk(app.Commands, "skerry", func(path string, c *cli.Command) {
		c.HideHelpCommand = true
		c.OnUsageError = func(_ *cli.Context, err error, _ bool) error { return usagef("%w; see `%s --help`", err, path) }
		switch {
		case len(c.Subcommands) > 0:
			c.Action = func(*cli.Context) error {
				return usagef("`%s` needs one of %s", path, strings.Join(commandNames(c.Subcommands), ", "))
			}
		case c.ArgsUsage == "" && !c.SkipFlagParsing:
			c.Before = func(ctx *cli.Context) error {
				if ctx.Args().Present() {
					// The argument is not repeated, since it may be a token.
					return usagef("`%s` takes no arguments; write a switch's value as --flag=false, and see `%[1]s --help`", path)
				}
				return nil
			}
		}
	})
	return app
}

func walk(commands []*cli.Command, parent string, visit func(path string, c *cli.Command)) {
	for _, c := range commands {
		path := parent + " " + c.Name
		visit(path, c)
		walk(c.Subcommands, path, visit)
	}
}

func commandNames(commands []*cli.Command) []string {
	var names []string
	for _, c := range commands {
		if !c.Hidden {
			names = append(names, c.Name)
		}
	}
	return names
}

func findCommand(commands []*cli.Command, name string) *cli.Command {
	if at := slices.IndexFunc(commands, func(c *cli.Command) bool { return c.HasName(name) }); at >= 0 {
		return commands[at]
	}
	return nil
}

// interruptible returns a context that ends at SIGINT or SIGTERM.
func interruptible(c *cli.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(c.Context, syscall.SIGINT, syscall.SIGTERM)
}

// openLogs opens a server's or an agent's log, with the warnings about its settings.
func (r *run) openLogs(cfg config.Common, warnings []string) *logging.Stream {
	logs := logging.New(os.Stderr, cfg.LogFormat, cfg.Debug)
	if cfg.LogFormat == logging.JSON {
		r.jsonLog = logs
	}
	for _, warning := range warnings {
		logs.For("config").Warn(warning)
	}
	return logs
}
