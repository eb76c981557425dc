package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skerry/pkg/supervisor"
)

// job is a file that is being applied.
type job struct {
	file    file
	addon   *addon
	objects []object
	err     error
}

// begin writes the file's objects, if it is this server's turn. It returns nil if it is not.
func (d *deployer) begin(ctx context.Context, f file, a *addon) (*job, error) {
	before := d.tried[f]
	action := decide(f, a, d.Server, before == nil)
	if a == nil {
		a = newAddon(f.name)
	}
	switch {
	case action == markSkipped:
		a.Spec.Source, a.Spec.Server = f.path, d.Server
		return nil, d.report(ctx, a, skipped, fmt.Sprintf("Skipping %s, because of its %s file; its objects stay as they are", f.path, skipSuffix))
	case action == yield && before == nil:
		message := fmt.Sprintf("%s on %s is not applied, because the copy on %s differs and is newer; make them the same, or touch the one that should count", f.path, d.Server, a.Spec.Server)
		d.Log.Warn(message)
		d.records.tell(ctx, a, corev1.EventTypeWarning, "Superseded", message)
		d.tried[f] = &attempts{}
		return nil, nil
	case action != doApply || before != nil && time.Now().Before(before.next):
		return nil, nil
	}

	j := &job{file: f, addon: a}
	text, err := d.source.read(f)
	if err == nil && checksum(text) != f.checksum {
		// It is being written again, and the next scan will say so.
		return nil, nil
	}
	if j.err = err; err == nil {
		j.objects, j.err = parse(f.path, text)
	}
	if err := d.claim(ctx, j); err != nil {
		return nil, err
	}
	if j.err == nil {
		if err := d.cluster.write(ctx, f.name, j.objects); err != nil {
			j.err = fmt.Errorf("%s, %w", f.path, err)
		}
	}
	d.tried[f] = cmp.Or(before, &attempts{})
	d.tried[f].unwritten = j.err != nil
	return j, nil
}

// claim records that this copy counts, and which kinds it makes, before it makes any.
func (d *deployer) claim(ctx context.Context, j *job) error {
	a, f := j.addon, j.file
	kinds := withKinds(a.Status.Kinds, j.objects)
	isRepeat := a.Spec.Checksum == f.checksum && len(kinds) == len(a.Status.Kinds) &&
		(a.Status.State == failed || a.Status.State == applied && a.Spec.Server == d.Server)
	if isRepeat {
		return nil
	}
	a.Spec.Source, a.Spec.Server, a.Spec.Checksum = f.path, d.Server, f.checksum
	if f.modified.After(a.Spec.Modified.Time) {
		a.Spec.Modified = metav1.NewMicroTime(f.modified)
	}
	a.Status = addonStatus{State: applying, Kinds: kinds}
	return d.records.save(ctx, a)
}

// finish prunes, if all went well, and records the outcome.
func (d *deployer) finish(ctx context.Context, j *job, files []file) error {
	a, f := j.addon, j.file
	if j.err == nil {
		if err := d.cluster.prune(ctx, f.name, j.objects, a.Status.Kinds, func(name string) error { return d.checkNotMoved(name, files) }); err != nil {
			j.err = fmt.Errorf("%s: removing the objects that have left it: %w", f.path, err)
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	tries := d.tried[f]
	var err error
	switch {
	case j.err == nil:
		*tries = attempts{}
		a.Status.Kinds = withKinds(nil, j.objects)
		err = d.report(ctx, a, applied, "Applied "+f.path)
	case a.Spec.Server == d.Server:
		err = d.report(ctx, a, failed, j.err.Error())
	}
	if j.err != nil {
		tries.failures++
		tries.next = time.Now().Add(2 * supervisor.Backoff(tries.failures))
	}
	if isRace(err) {
		// Another server's copy has come to count, and this one's objects may have been written last.
		return errors.Join(err, d.records.reopen(ctx, f.name))
	}
	return err
}

// checkNotMoved holds back the deletion of an object that may be on its way to another file. A file
// that cannot be parsed is taken at its word.
func (d *deployer) checkNotMoved(name string, files []file) error {
	word := regexp.MustCompile(`(^|[^\w.-])` + regexp.QuoteMeta(name) + `($|[^\w.-])`)
	for _, f := range files {
		if f.changing {
			return fmt.Errorf("%s stays until %s has been written", name, f.path)
		}
		if tries := d.tried[f]; tries != nil && tries.unwritten {
			if text, _ := d.source.read(f); word.Match(text) {
				return fmt.Errorf("%s stays until %s, which names it, has been applied", name, f.path)
			}
		}
	}
	return nil
}
