package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"skerry/pkg/config"
	"skerry/pkg/datadir"
	"skerry/pkg/supervisor"
	"skerry/pkg/version"
)

const (
	logLines = 12
	sayEvery = 15 * time.Second
)

// lastWords is the error with which skerry ends.
var lastWords = regexp.MustCompile(`(?m)^skerry: (.*)`)

// Apply carries the plan out, and says how far it is. It can be repeated after a failure at any step.
func (p *Plan) Apply(ctx context.Context, progress io.Writer) error {
	if err := os.MkdirAll(ConfigDir, 0o755); err != nil {
		return err
	}
	lock, err := datadir.LockDir(ConfigDir)
	if err != nil {
		return fmt.Errorf("%s is %w, which is installing; wait for it", ConfigDir, err)
	}
	defer lock.Release()
	if err := p.write(ctx, progress); err != nil || p.manager == nil {
		return err
	}
	if p.managerRuns {
		// Also when no file has changed, since an earlier run may have ended just before this.
		if err := p.manager.reload(ctx); err != nil {
			return err
		}
	}
	if !p.request.SkipEnable && !p.manager.isEnabled(ctx) {
		if err := p.manager.setEnabled(ctx, true); err != nil {
			return err
		}
	}
	if !p.Starts() {
		return nil
	}
	return p.start(ctx, progress)
}

func (p *Plan) write(ctx context.Context, progress io.Writer) error {
	binary := program(p.Binary)
	if p.newProgram {
		if err := binary.replace(); err != nil {
			return err
		}
		fmt.Fprintf(progress, "Installed skerry %s as %s\n", version.Current().Skerry, binary)
	}
	if p.User != "" && !hasAccount() {
		if err := addAccount(ctx); err != nil {
			return err
		}
		p.MadeUser = true
	}
	if err := errors.Join(binary.addCompanions(), datadir.WriteRecord(recordFile, p.Installation)); err != nil {
		return err
	}
	for _, f := range slices.DeleteFunc(slices.Concat(p.settings, p.units), func(f file) bool { return !f.differs() }) {
		if err := f.write(); err != nil {
			return err
		}
		fmt.Fprintf(progress, "Wrote %s\n", f.path)
	}
	if p.request.Owned != nil {
		p.Owned = p.request.Owned
	}
	return datadir.WriteRecord(recordFile, p.Installation)
}

func (p *Plan) start(ctx context.Context, progress io.Writer) error {
	values, err := Current()
	if err != nil {
		return err
	}
	began, since := time.Now(), time.Time{}
	if s := p.manager.state(ctx); s == stopped || s == failing || isStale(p.Installation, values) {
		fmt.Fprintf(progress, "Starting the %s\n", p.Role)
		if err := p.manager.stop(ctx, mainService); err != nil {
			return err
		}
		since = time.Now()
		if err := p.manager.start(ctx); err != nil {
			return err
		}
	} else {
		fmt.Fprintln(progress, "Nothing that the service reads has changed, so it is not restarted")
	}
	if p.request.Wait == 0 {
		return nil
	}

	for said := began; ; {
		s := p.manager.state(ctx)
		err := problem(ctx, s, p.judge, p.Role, values, since)
		switch {
		case err == nil:
			return nil
		case s == failing || time.Since(began) > p.request.Wait:
			lines, more := p.manager.log(ctx, began)
			fmt.Fprintf(progress, "The end of its log:\n  %s\n", strings.ReplaceAll(lines, "\n", "\n  "))
			if last := lastWords.FindAllStringSubmatch(lines, -1); s == failing && last != nil {
				err = errors.New(last[len(last)-1][1])
			}
			return fmt.Errorf("the %s is not ready: %w (it keeps trying; see %s)", p.Role, err, more)
		case time.Since(said) > sayEvery:
			said = time.Now()
			fmt.Fprintf(progress, "Waiting: %v\n", err)
		}
		if err := supervisor.Sleep(ctx, 500*time.Millisecond); err != nil {
			return err
		}
	}
}

func problem(ctx context.Context, s state, judge Judge, role Role, values config.Values, since time.Time) error {
	switch s {
	case stopped:
		return errors.New("its service is not running")
	case starting:
		return errors.New("it is starting, or waiting for its cluster")
	case failing:
		return errors.New("it ended with an error")
	}
	return judge.Ready(ctx, role, values, since)
}

// Problem says why this host's service is not running and ready.
func Problem(ctx context.Context, judge Judge, role Role, values config.Values) error {
	s := stopped
	if m, runs := findManager(); runs {
		s = m.state(ctx)
	}
	return problem(ctx, s, judge, role, values, time.Time{})
}

// IsActive reports whether the service manager is running skerry, or trying to.
func IsActive(ctx context.Context) bool {
	m, runs := findManager()
	return runs && m.state(ctx) != stopped
}
