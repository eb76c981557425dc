// Package images imports the built-in pause image and the user's archives into containerd, and keeps
// them from being collected for as long as their archive is there.
package images

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"skerry/pkg/filewatch"
)

// origin is "<archive>-<state of that archive>", each as a hash.
type origin string

func originOf(name, state string) origin {
	a, b := sha256.Sum256([]byte(name)), sha256.Sum256([]byte(state))
	return origin(fmt.Sprintf("%x-%x", a[:8], b[:8]))
}

func (o origin) sameArchive(other origin) bool {
	a, _, _ := strings.Cut(string(o), "-")
	return strings.HasPrefix(string(other), a+"-")
}

// recheckEvery is how soon a failed import is tried again, and a pause image that was removed comes back.
const recheckEvery = time.Minute

// Importer keeps containerd's images in step with a directory.
type Importer struct {
	Store Store
	Dir   filewatch.Dir
	// PauseProgram is the path of the program in the pause image.
	PauseProgram string
	Log          *logrus.Entry

	// outcomes has what became of each state of a file.
	outcomes map[filewatch.File]outcome
	listing  filewatch.Listing
	checked  time.Time
}

type outcome struct {
	err error
	// retryAt is set after a failure. Each pause is longer, since the archive may be large.
	retryAt time.Time
	pause   time.Duration
}

// Start imports the pause image and the archives that are there. A bad archive is only logged.
func (i *Importer) Start(ctx context.Context) error {
	if err := i.ensurePause(ctx); err != nil {
		return fmt.Errorf("importing the pause image: %w", err)
	}
	for first := true; first || len(i.listing.Changing) > 0 && time.Since(i.checked) < 2*filewatch.Every; first = false {
		if !first {
			// Files that were put there just before the start should not miss the first pods.
			time.Sleep(filewatch.Every / 4)
		}
		i.sync(ctx)
	}
	return nil
}

// Watch imports archives as they appear, until ctx ends.
func (i *Importer) Watch(ctx context.Context) {
	tick := time.NewTicker(filewatch.Every)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		if time.Since(i.checked) > recheckEvery {
			if err := i.ensurePause(ctx); err != nil {
				i.Log.Debugf("Could not check the pause image: %v", err)
			}
		}
		i.sync(ctx)
	}
}

func (i *Importer) ensurePause(ctx context.Context) error {
	i.checked = time.Now()
	program, err := os.ReadFile(i.PauseProgram)
	if err != nil {
		return err
	}
	have, err := i.Store.imported(ctx)
	o := originOf(Pause, i.Store.Snapshotter+string(program))
	if err != nil || len(have[o]) > 0 {
		return err
	}
	archive, err := pauseArchive(program)
	if err != nil {
		return err
	}
	return i.Store.load(ctx, bytes.NewReader(archive), o)
}

func (i *Importer) origin(f filewatch.File) origin {
	return originOf(f.Name, fmt.Sprint(f.Size, f.Modified.UnixNano(), i.Store.Snapshotter))
}

func (i *Importer) sync(ctx context.Context) {
	listing, err := i.Dir.Scan()
	if err != nil {
		i.Log.Debugf("Could not list %s: %v", i.Dir.Path, err)
		return
	}
	changed := i.outcomes == nil || !slices.Equal(listing.Done, i.listing.Done) || !slices.Equal(listing.Changing, i.listing.Changing)
	outcomes := map[filewatch.File]outcome{}
	for _, f := range listing.Done {
		last, tried := i.outcomes[f]
		if !tried || last.err != nil && time.Now().After(last.retryAt) {
			last, changed = i.try(ctx, f, last), true
		}
		outcomes[f] = last
	}
	i.outcomes, i.listing = outcomes, listing
	if changed {
		if err := i.unpinStale(ctx); err != nil {
			i.Log.Debugf("Could not release the images of removed archives: %v", err)
		}
	}
}

func (i *Importer) try(ctx context.Context, f filewatch.File, last outcome) outcome {
	path := filepath.Join(i.Dir.Path, f.Name)
	err := i.importFile(ctx, path, i.origin(f))
	if err == nil {
		return outcome{}
	}
	if ctx.Err() == nil && (last.err == nil || last.err.Error() != err.Error()) {
		i.Log.Errorf("Could not import %s: %v; replace it with a whole archive from `docker save` or `ctr images export`, or remove it", path, err)
	}
	pause := max(recheckEvery, 2*last.pause)
	return outcome{err: err, retryAt: time.Now().Add(pause), pause: pause}
}

var archiveName = regexp.MustCompile(`(?i)\.(tar|tgz|gz|tzst|zst|zstd)$`)

func (i *Importer) importFile(ctx context.Context, path string, o origin) error {
	if !archiveName.MatchString(path) {
		return errors.New("its name does not end in .tar, .tar.gz or .tar.zst")
	}
	have, err := i.Store.imported(ctx)
	if err != nil || len(have[o]) > 0 {
		return err
	}
	archive, err := os.Open(path)
	if err != nil {
		return err
	}
	defer archive.Close()
	if err := i.Store.load(ctx, archive, o); err != nil {
		// Names are recorded before layers are unpacked, and must not pass for a finished import.
		have, _ = i.Store.imported(ctx)
		for _, name := range have[o] {
			_ = i.Store.release(ctx, name, o) // the import's own error says more
		}
		return err
	}
	if have, err = i.Store.imported(ctx); err != nil {
		return err
	}
	if len(have[o]) == 0 {
		return errors.New("it holds no image that has a name; save it by name:tag, not by ID")
	}
	i.Log.Infof("Imported %s from %s", strings.Join(have[o], ", "), path)
	return nil
}

// unpinStale releases the images of archives that are gone, or whose new state has been imported.
func (i *Importer) unpinStale(ctx context.Context) error {
	have, err := i.Store.imported(ctx)
	if err != nil {
		return err
	}
	for o, names := range have {
		kept := slices.ContainsFunc(append([]string{Pause}, i.listing.Changing...), func(name string) bool { return o.sameArchive(originOf(name, "")) })
		for f, result := range i.outcomes {
			kept = kept || o == i.origin(f) || result.err != nil && o.sameArchive(i.origin(f))
		}
		for _, name := range names {
			if !kept {
				err = errors.Join(err, i.Store.release(ctx, name, o))
			}
		}
	}
	return err
}
