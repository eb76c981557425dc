// Package deploy applies manifests: those in the binary, and the user's on each server. An Addon
// object records what became of each file.
package deploy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"skerry/pkg/config"
	"skerry/pkg/datadir"
	"skerry/pkg/filewatch"
	"skerry/pkg/supervisor"
)

const (
	// lookEvery is how soon a server sees what other servers have done, when its own files rest.
	lookEvery = 10 * time.Second
	// fileTimeout is how long one file may hold up the others, as it does behind a webhook that hangs.
	fileTimeout = 2 * time.Minute
)

// Config is what applying needs.
type Config struct {
	API *rest.Config
	// Server is this server's name.
	Server   string
	Disabled func(context.Context) (config.Disabled, error)
	Log      *logrus.Entry
}

// RunBuiltin applies the manifests in the binary until ctx ends. It is for the holder of the lease,
// whose controllers are of the same version.
func RunBuiltin(ctx context.Context, c Config, settings config.ClusterWide) error {
	return run(ctx, c, embedded{settings})
}

// RunDirectory applies the user's manifests until ctx ends. Every server runs it, so that a file
// works on whichever it was put.
func RunDirectory(ctx context.Context, c Config, dir string) error {
	if err := datadir.MkdirAll(dir); err != nil {
		c.Log.Warnf("Could not make the directory for manifests: %v", err)
	}
	return run(ctx, c, &directory{dir: filewatch.Dir{Path: dir}, log: c.Log})
}

type deployer struct {
	Config
	source  source
	records records
	cluster cluster

	disabled config.Disabled
	// tried has the files that this process has dealt with, each as it was then.
	tried map[file]*attempts
}

// attempts paces the retries of a file that fails.
type attempts struct {
	failures int
	next     time.Time
	// unwritten says that some of the file's objects may not be in the cluster as its own.
	unwritten bool
}

func run(ctx context.Context, c Config, s source) error {
	c.API.QPS, c.API.ContentType, c.API.AcceptContentTypes = -1, "", ""
	objects, errObjects := dynamic.NewForConfig(c.API)
	kube, errKube := kubernetes.NewForConfig(c.API)
	if err := errors.Join(errObjects, errKube); err != nil {
		return err
	}
	d := deployer{Config: c, source: s, records: records{objects, kube, c.Server}, cluster: cluster{c.API, kube.Discovery()}, tried: map[file]*attempts{}}
	_, defines := s.(embedded)
	var last []file
	var next time.Time
	for failures := 0; ctx.Err() == nil; {
		files, err := s.files()
		if err == nil && (!slices.Equal(files, last) || time.Now().After(next)) {
			last, next = files, time.Now().Add(lookEvery)
			if err = d.pass(ctx, files, defines && (failures > 0 || len(d.tried) == 0)); err == nil {
				failures, next = 0, d.nextRetry(next)
			}
		}
		pause := filewatch.Every
		if err != nil {
			// The first failures are mostly a definition that is not served yet.
			failures, next, pause = failures+1, time.Time{}, min(50*time.Millisecond<<min(failures, 10), lookEvery)
			if failures == 12 {
				c.Log.Warnf("Cannot apply manifests, and keeps trying: %v", err)
			}
		}
		_ = supervisor.Sleep(ctx, pause) // the loop sees that ctx has ended
	}
	return nil
}

func (d *deployer) nextRetry(latest time.Time) time.Time {
	for _, a := range d.tried {
		if a.failures > 0 && a.next.Before(latest) && a.next.After(time.Now()) {
			latest = a.next
		}
	}
	return latest
}

// pass brings the cluster into line with the files. A file's own failure is no error of the pass.
func (d *deployer) pass(ctx context.Context, files []file, define bool) error {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(2*len(files)+1)*fileTimeout)
	defer cancel()
	if define {
		if err := d.records.define(ctx); err != nil {
			return err
		}
	}
	addons, err := d.records.list(ctx)
	if err != nil {
		return err
	}
	disabled, err := d.Disabled(ctx)
	if err != nil {
		return err
	}
	if !slices.Equal(disabled, d.disabled) {
		// A file may be waiting to take the place of what is now removed.
		d.disabled = disabled
		clear(d.tried)
	}
	maps.DeleteFunc(d.tried, func(f file, _ *attempts) bool { return !slices.Contains(files, f) })

	var errs []error
	for _, a := range addons {
		errs = append(errs, d.tidy(ctx, a, files))
	}
	// Every file is written before any is pruned, so an object that moves between two is not deleted.
	var jobs []*job
	for _, f := range files {
		if !isDisabled(f.name, disabled) {
			j, err := d.begin(ctx, f, addons[f.name])
			if errs = append(errs, err); j != nil {
				jobs = append(jobs, j)
			}
		}
	}
	for _, j := range jobs {
		errs = append(errs, d.finish(ctx, j, files))
	}
	return errors.Join(errs...)
}

// tidy deals with an Addon that is turned off, or whose file is gone.
func (d *deployer) tidy(ctx context.Context, a *addon, files []file) error {
	switch {
	case isDisabled(a.Name, d.disabled):
		if err := d.cluster.prune(ctx, a.Name, nil, a.Status.Kinds, func(string) error { return nil }); err != nil {
			return fmt.Errorf("removing the objects of %s: %w", a.Name, err)
		}
		d.Log.Infof("Removed the objects of %s, which is disabled", a.Spec.Source)
		d.records.tell(ctx, a, corev1.EventTypeNormal, "Disabled", "Its objects were removed")
		return d.records.remove(ctx, a.Name)
	case a.Spec.Server != d.Server || !d.source.owns(a.Name) || indexOf(files, a.Name) >= 0:
		return nil
	}
	return d.report(ctx, a, orphaned, fmt.Sprintf("%s is gone, and its objects stay; to remove them, start a server with --disable %s", a.Spec.Source, a.Name))
}

// report records a state, and says so if it is news.
func (d *deployer) report(ctx context.Context, a *addon, s state, message string) error {
	if a.Status.State == s && a.Status.Message == message {
		return nil
	}
	a.Status.State, a.Status.Message = s, message
	if err := d.records.save(ctx, a); err != nil {
		return err
	}
	switch {
	case s == failed:
		d.Log.Errorf("Could not apply %s", message)
		d.records.tell(ctx, a, corev1.EventTypeWarning, string(s), message)
		return nil
	case !(embedded{}).owns(a.Name):
		d.Log.Info(message)
	}
	d.records.tell(ctx, a, corev1.EventTypeNormal, string(s), message)
	return nil
}

func isRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
