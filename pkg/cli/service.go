package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/kballard/go-shellquote"
	"github.com/urfave/cli/v2"

	"skerry/pkg/config"
	"skerry/pkg/datadir"
	"skerry/pkg/service"
	"skerry/pkg/version"
)

func (r *run) serviceCommand() *cli.Command {
	skip := func(name, variable, usage string) cli.Flag {
		return &cli.BoolFlag{Name: name, Usage: usage, EnvVars: []string{"INSTALL_SKERRY_" + variable}, DisableDefaultText: true}
	}
	return &cli.Command{
		Name:  "service",
		Usage: "Install, stop and uninstall skerry as a service",
		Subcommands: []*cli.Command{
			{
				Name: "install", ArgsUsage: "[server|agent]", Usage: "Install this binary, write the settings and the systemd or OpenRC service, and start it", Action: runServiceInstall,
				Flags: withServerFlags([]cli.Flag{
					&cli.StringFlag{Name: "bin-dir", Usage: "Put the binary into `DIR` (default: where it was, or /usr/local/bin)", EnvVars: []string{"INSTALL_SKERRY_BIN_DIR"}},
					skip("skip-start", "SKIP_START", "Neither start nor restart the service"),
					skip("skip-enable", "SKIP_ENABLE", "Do not have the service start at boot"),
					skip("skip-service", "SKIP_SERVICE", "Write no service"),
					&cli.DurationFlag{Name: "wait", Value: 5 * time.Minute, Usage: "Wait up to `DURATION` for the node to be ready; 0 is not at all"},
				}),
			},
			r.killallCommand(), r.uninstallCommand(),
			// These two take a request on standard input, through sudo or SSH.
			{Name: "apply", Hidden: true, Action: withRequest(install)},
			{Name: "inspect", Hidden: true, Action: withRequest(inspect)},
			// The service runs these two.
			{Name: "prepare", Hidden: true, Action: func(*cli.Context) error { return service.Prepare() }},
			{Name: "stop-pods", Hidden: true, Action: runStopPods},
		},
	}
}

// withInstallWords adds INSTALL_SKERRY_EXEC to `service install`. It is split as a shell would split
// it, but nothing in it is expanded or run.
func withInstallWords(args []string) ([]string, error) {
	if len(args) < 2 || args[0] != "service" || args[1] != "install" {
		return args, nil
	}
	words, err := shellquote.Split(os.Getenv("INSTALL_SKERRY_EXEC"))
	if err != nil {
		return nil, usagef("INSTALL_SKERRY_EXEC cannot be split into words (%w); check its quotes", err)
	}
	return slices.Concat(args[:2], words, args[2:]), nil
}

func runServiceInstall(c *cli.Context) error {
	request := service.Request{SkipStart: c.Bool("skip-start"), SkipEnable: c.Bool("skip-enable"), SkipService: c.Bool("skip-service"), Wait: c.Duration("wait")}
	for _, arg := range c.Args().Slice() {
		role := service.Role(arg)
		if role != service.Server && role != service.Agent || request.Role != "" && request.Role != role {
			// The argument is not repeated, since it may be a token.
			return usagef("`skerry service install` takes one role, server or agent, and then flags; write a switch's value as --flag=false")
		}
		request.Role = role
	}
	var err error
	if request.Settings, err = config.Given(inputOf(c)); err != nil {
		return err
	}
	if dir := c.String("bin-dir"); dir != "" {
		if request.BinDir, err = filepath.Abs(dir); err != nil {
			return err
		}
	}
	switch {
	case os.Geteuid() == 0:
		return install(c, request)
	case !request.NeedsRoot():
		path, err := request.InstallProgram()
		if err == nil {
			fmt.Printf("Installed skerry %s as %s.\n", version.Current().Skerry, path)
		}
		return err
	}
	input, err := datadir.Encode(request)
	if err != nil {
		return err
	}
	return asRoot(c.Context, bytes.NewReader(input), "service", "apply")
}

// asRoot runs this binary again, through sudo or doas.
func asRoot(ctx context.Context, stdin io.Reader, args ...string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	for _, name := range []string{"sudo", "doas"} {
		if _, err := exec.LookPath(name); err != nil {
			continue
		}
		cmd := exec.CommandContext(ctx, name, append([]string{self}, args...)...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, os.Stdout, os.Stderr
		err := cmd.Run()
		if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == exitUsage {
			return usageError{errReported}
		} else if ok {
			return errReported
		}
		return err
	}
	return errors.New("this needs root, and the host has neither sudo nor doas; run it as root")
}

func withRequest(action func(*cli.Context, service.Request) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		if isTerminal(os.Stdin) {
			return usagef("`skerry service %s` is for skerry's own use; see `skerry service --help`", c.Command.Name)
		}
		input, err := io.ReadAll(os.Stdin)
		if err != nil {
			return err
		}
		request, err := datadir.Decode[service.Request](input)
		if err != nil {
			return fmt.Errorf("cannot read the request: %w", err)
		}
		return action(c, request)
	}
}

func install(c *cli.Context, request service.Request) error {
	ctx, stop := interruptible(c)
	defer stop()
	plan, err := service.NewPlan(ctx, request, judge{warnings: os.Stderr})
	if err != nil {
		return err
	}
	if err := plan.Apply(ctx, os.Stderr); err != nil {
		return err
	}
	h, err := hostOf(plan.Values)
	switch {
	case request.SkipService:
		fmt.Printf("skerry is installed, with no service. Start it with `%s %s`.\n", plan.Binary, plan.Role)
	case !plan.Starts() || request.Wait == 0:
		fmt.Printf("The service skerry is installed, with the role %s.\n", plan.Role)
	case plan.Role == service.Agent:
		fmt.Println("The agent is ready.")
	default:
		fmt.Printf("The server is ready. Try `sudo skerry kubectl get nodes`, and `sudo skerry token join-command` to add a machine.\n"+
			"Keep a copy of %s off this machine: no backup can be restored without it.\n", h.DataDir.Token())
	}
	return err
}
