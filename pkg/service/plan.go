package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"skerry/pkg/config"
	"skerry/pkg/datadir"
	"skerry/pkg/token"
)

// Judge knows servers and nodes, which this package only starts.
type Judge interface {
	// Check refuses settings, and data, that could not be run. now says that they are about to run on
	// this very host. It changes nothing.
	Check(ctx context.Context, role Role, values config.Values, now bool) error
	// Ready says why the server or node has not shown itself ready since the given time.
	Ready(ctx context.Context, role Role, values config.Values, since time.Time) error
}

// Plan is a request that has passed every check.
type Plan struct {
	Installation
	Values config.Values

	request Request
	judge   Judge
	// manager is nil when there is to be no service.
	manager     manager
	managerRuns bool
	newProgram  bool
	settings    []file
	units       []file
}

// NewPlan changes nothing.
func NewPlan(ctx context.Context, r Request, judge Judge) (*Plan, error) {
	before, err := Installed()
	if err != nil {
		return nil, err
	}
	p := &Plan{Installation: before, request: r, judge: judge}
	if p.manager, p.managerRuns = findManager(); r.SkipService {
		p.manager = nil
	} else if p.manager == nil || !p.managerRuns && !r.SkipStart {
		return nil, errors.New("neither systemd nor OpenRC is running here; set INSTALL_SKERRY_SKIP_START=true for an image that will boot one, " +
			"or INSTALL_SKERRY_SKIP_SERVICE=true to start skerry yourself")
	}
	binary, err := chooseProgram(r.BinDir, before)
	if err != nil {
		return nil, err
	}
	p.Binary, p.newProgram = string(binary), !binary.isCurrent()

	changes := slices.Clone(r.Settings)
	if r.Owned != nil {
		for _, name := range before.Owned {
			if !slices.Contains(r.Owned, name) {
				changes = append(changes, config.Change{Name: name})
			}
		}
		// Until the settings are written, a second run must still know what to remove.
		p.Owned = slices.Compact(slices.Sorted(slices.Values(slices.Concat(before.Owned, r.Owned))))
	}
	if p.settings, p.Values, err = mergeSettings(changes); err != nil {
		return nil, err
	}
	if err := cmp.Or(p.checkDataDir(), p.chooseRole()); err != nil {
		return nil, err
	}
	if err := judge.Check(ctx, p.Role, p.Values, p.Starts()); err != nil || p.manager == nil {
		return p, err
	}
	return p, p.defineService(changes)
}

// Starts reports whether the plan leaves the service running.
func (p *Plan) Starts() bool { return p.manager != nil && !p.request.SkipStart }

// RoleOf returns the role whose data a directory holds, if any.
func RoleOf(dir datadir.Dir) Role {
	switch {
	case datadir.Exists(dir.Secrets()) || datadir.Exists(dir.Etcd()):
		return Server
	case datadir.Exists(dir.Membership()):
		return Agent
	}
	return ""
}

// checkDataDir keeps a changed data-dir from founding a second cluster beside the first.
func (p *Plan) checkDataDir() error {
	next, err := p.Values.Common()
	if err != nil {
		return err
	}
	values, errValues := Current()
	now, errNow := values.Common()
	if errValues == nil && errNow == nil && p.Role != "" && RoleOf(now.DataDir) != "" && RoleOf(next.DataDir) == "" {
		return fmt.Errorf("this host's data is in %s, and %s has none; run skerry-killall.sh and move the directory there first, or keep data-dir as it is", now.DataDir, next.DataDir)
	}
	return nil
}

func (p *Plan) chooseRole() error {
	common, err := p.Values.Common()
	if err != nil {
		return err
	}
	guess := Server
	agent, _ := p.Values.Agent()
	hasURL := slices.ContainsFunc(p.request.Settings, func(c config.Change) bool { return c.Name == "server" })
	if hasURL || agent.Token.Role == token.Agent || agent.Token.Role == token.Bootstrap {
		guess = Agent
	}
	stored := RoleOf(common.DataDir)
	if p.Guessed && hasURL {
		p.Role = ""
	}
	p.Guessed = p.request.Role == "" && (p.Guessed || p.Role == "")
	p.DataDir, p.KubeletRoot = string(common.DataDir), p.Values.KubeletArgs().Last("root-dir", datadir.KubeletRoot)
	if p.Role = cmp.Or(p.request.Role, stored, p.Role, guess); stored != "" && stored != p.Role {
		return fmt.Errorf("this host's role is %s, and cannot become %s; run skerry-uninstall.sh first", stored, p.Role)
	}
	return nil
}

func (p *Plan) defineService(changes []config.Change) (err error) {
	p.User = ""
	var u unit
	if cfg, err := p.Values.Server(); err == nil && p.Role == Server && cfg.DisableAgent {
		p.User, u.LowPort = account, min(cfg.API.Port, cfg.Etcd.ClientPort, cfg.Etcd.PeerPort) < 1024
		u.Writable = []string{p.DataDir}
		if p.Values.IsSet("write-kubeconfig") {
			u.Writable = append(u.Writable, filepath.Dir(cfg.Kubeconfig))
		}
		if dir := cfg.Snapshots.Dir; dir != "" {
			u.Writable = append(u.Writable, dir)
		}
		// Any user but root would otherwise look in its home.
		if p.settings, p.Values, err = mergeSettings(append(changes, dataDirSetting(p.Values, p.DataDir)...)); err != nil {
			return err
		}
	}
	u.Installation = p.Installation
	p.units, err = u.render(p.manager)
	return err
}

func dataDirSetting(values config.Values, dir string) []config.Change {
	if values.IsSet("data-dir") {
		return nil
	}
	return []config.Change{{Name: "data-dir", Values: []string{dir}}}
}

// Changes says what Apply would do, and is empty if that is nothing.
func (p *Plan) Changes(ctx context.Context) []string {
	var changes []string
	add := func(needed bool, change string) {
		if needed {
			changes = append(changes, change)
		}
	}
	add(p.newProgram, "a new binary")
	add(slices.ContainsFunc(p.settings, file.differs), "new settings")
	add(slices.ContainsFunc(p.units, file.differs), "a new service definition")
	if len(changes) == 0 && p.Starts() {
		isUp := p.manager.state(ctx) != stopped
		add(!isUp, "a start")
		add(isUp && isStale(p.Installation, p.Values), "files that changed after its start")
	}
	return changes
}
