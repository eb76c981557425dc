package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"skerry/pkg/config"
	"skerry/pkg/datadir"
	"skerry/pkg/status"
)

// Options is how a fleet is applied.
type Options struct {
	// Binaries has the one to prefer for each architecture first.
	Binaries        []Binary
	DryRun, NoDrain bool
	// Wait bounds each wait for a host, for the cluster or for a drain.
	Wait time.Duration
	// Out gets the plan and the result, and Progress each step of each host.
	Out, Progress io.Writer
}

type applier struct {
	Options
	file     File
	machines []*machine
}

// Apply brings the hosts into line with the file. It changes none until all have passed their checks,
// stops at the first that fails, and can then be run again.
func (f File) Apply(ctx context.Context, opts Options) error {
	a := applier{Options: opts, file: f, machines: f.machines(opts.Progress)}
	// An upload that stays behind is replaced by the next.
	defer func() { _ = each(a.machines, func(m *machine) error { return m.tidy(ctx) }) }()
	if err := a.check(ctx); err != nil {
		return fmt.Errorf("no host was changed: %w", err)
	}
	steps := plan(a.machines, f.Batch)
	for i, s := range steps {
		if s.action == drain && opts.NoDrain {
			steps[i].action = restart
		}
		fmt.Fprintf(opts.Out, "%d. %s\n", i+1, steps[i])
	}
	if len(steps) == 0 {
		fmt.Fprintln(opts.Out, "Every host is as the file says.")
	}
	if opts.DryRun {
		return nil
	}
	for _, s := range steps {
		if err := a.do(ctx, s); err != nil {
			return fmt.Errorf("stopped at %w; once that is mended, a second run finishes the job", err)
		}
	}
	for _, finish := range []func(context.Context) error{a.writeKubeconfig, a.awaitHealth, a.uncordon} {
		if err := finish(ctx); err != nil {
			return err
		}
	}
	fmt.Fprintf(opts.Out, "The cluster is healthy, and its kubeconfig is %s.\n", f.Kubeconfig)
	if len(steps) > 0 && steps[0].action == found {
		fmt.Fprintf(opts.Out, "Keep a copy of server/token, from the data directory on %s, off the hosts: no backup can be restored without it.\n", addresses(steps[0].machines))
	}
	return nil
}

func (a *applier) check(ctx context.Context) error {
	if err := unix.Access(filepath.Dir(a.file.Kubeconfig), unix.W_OK); err != nil {
		return fmt.Errorf("cannot write %s: %w; name another kubeconfig in the file", a.file.Kubeconfig, err)
	}
	if err := each(a.machines, func(m *machine) error { return m.probe(ctx) }); err != nil {
		return err
	}
	err := each(a.machines, func(m *machine) error {
		if err := m.upload(ctx, a.Binaries); err != nil {
			return err
		}
		m.say("checking")
		return m.inspect(ctx, m.request(a.Wait))
	})
	if err != nil {
		return err
	}
	trace := ""
	if old, err := clientcmd.LoadFromFile(a.file.Kubeconfig); err == nil && isOwn(old) {
		trace = a.file.Kubeconfig
	} else if !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%s is not a fleet's kubeconfig, and would be replaced; name another in the file", a.file.Kubeconfig)
	}
	return checkTogether(a.machines, trace)
}

// server returns one that is up. The plan starts or founds one before it needs one.
func (a *applier) server() *machine {
	servers := where(a.machines, (*machine).isServer)
	return append(where(servers, (*machine).isUp), servers...)[0]
}

func (a *applier) do(ctx context.Context, s step) error {
	if s.action == restart || s.action == drain {
		if err := a.awaitHealth(ctx); err != nil {
			return fmt.Errorf("%s, which was not touched: %w", addresses(s.machines), err)
		}
	}
	via := a.server()
	var more []config.Change
	if s.action == join {
		var err error
		if more, err = a.invitation(ctx, via, s.machines); err != nil {
			return fmt.Errorf("%s: %w", via.Address, err)
		}
	}
	return each(s.machines, func(m *machine) error {
		m.say("%s", s.action)
		switch s.action {
		case snapshot:
			_, err := m.call(ctx, "etcd-snapshot", "save", "--name", "before-fleet-apply")
			return err
		case drain:
			return a.whileDrained(ctx, via, m, func() error { return m.install(ctx, m.request(a.Wait)) })
		}
		if err := m.install(ctx, m.request(a.Wait, more...)); err != nil || s.action != found {
			return err
		}
		return a.settleFounder(ctx, m)
	})
}

// settleFounder leaves the two signs that the fleet has a cluster: the kubeconfig here, and there the
// full token, with which a server that has lost its data founds nothing.
func (a *applier) settleFounder(ctx context.Context, m *machine) error {
	if err := m.inspect(ctx, m.request(a.Wait)); err != nil {
		return err
	}
	if err := a.writeKubeconfig(ctx); err != nil {
		return err
	}
	settings, err := a.invitation(ctx, m, []*machine{m})
	if err != nil {
		return err
	}
	return m.install(ctx, m.request(a.Wait, slices.DeleteFunc(settings, func(c config.Change) bool { return c.Name != "token" })...))
}

// invitation returns the settings with which machines of one role join.
func (a *applier) invitation(ctx context.Context, via *machine, joiners []*machine) ([]config.Change, error) {
	if err := a.freeNames(ctx, via, joiners); err != nil {
		return nil, err
	}
	answer, err := via.call(ctx, "token", "join-command", "--role", string(joiners[0].Role), "--ttl", (time.Hour + a.Wait).String(), "-o", "json")
	var line struct{ URL, Token string }
	if err == nil {
		err = json.Unmarshal([]byte(answer), &line)
	}
	return []config.Change{{Name: "server", Values: []string{line.URL}}, {Name: "token", Values: []string{line.Token}}}, err
}

// health asks a server about the whole cluster.
func health(ctx context.Context, via *machine, wait time.Duration) error {
	answer, err := via.call(ctx, "status", "--wait", wait.String(), "-o", "json")
	var report status.Report
	if json.Unmarshal([]byte(answer), &report) != nil {
		return fmt.Errorf("%s: %w", via.Address, cmp.Or(err, errors.New("its status cannot be read")))
	}
	if !report.Healthy {
		return fmt.Errorf("the cluster is not healthy: %s", strings.Join(report.Problems, ". "))
	}
	return nil
}

func (a *applier) awaitHealth(ctx context.Context) error { return health(ctx, a.server(), a.Wait) }

const kubeContext = "skerry-fleet"

// isOwn reports whether a kubeconfig has nothing but what a fleet wrote.
func isOwn(cfg *clientcmdapi.Config) bool {
	return len(cfg.Contexts) == 1 && cfg.Contexts[kubeContext] != nil
}

func (a *applier) writeKubeconfig(ctx context.Context) error {
	via := a.server()
	answer, err := via.call(ctx, "kubectl", "config", "view", "--raw", "--flatten")
	if err != nil {
		return fmt.Errorf("%s: %w", via.Address, err)
	}
	cfg, err := clientcmd.Load([]byte(answer))
	if err != nil || cfg.Contexts[cfg.CurrentContext] == nil {
		return fmt.Errorf("%s gave no kubeconfig; see `skerry status` there", via.Address)
	}
	for _, cluster := range cfg.Clusters {
		cluster.Server = cmp.Or(a.file.API, via.report.URL)
	}
	current := cfg.Contexts[cfg.CurrentContext]
	clear(cfg.Contexts)
	cfg.Contexts[kubeContext], cfg.CurrentContext = current, kubeContext
	data, err := clientcmd.Write(*cfg)
	if err != nil {
		return err
	}
	return datadir.WriteFile(a.file.Kubeconfig, data, 0o600)
}
