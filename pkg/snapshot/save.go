package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"skerry/pkg/datadir"
	"skerry/pkg/etcd"
	"skerry/pkg/supervisor"
)

// etcdRoom is left free beside a snapshot, for the member that may share the disk: its log grows
// by 64 MB at a time.
const etcdRoom = 128 << 20

// SaveRequest says what to save.
type SaveRequest struct {
	Name, Node string
	Compress   bool
	// Open returns a stream in etcd's snapshot format, and its length.
	Open     func(context.Context) (io.ReadCloser, int64, error)
	Progress Progress
}

// Save streams a snapshot into the store. It appears under its name only once it is whole,
// synced and verified.
func (s Store) Save(ctx context.Context, req SaveRequest) (Info, error) {
	lock, err := s.lock(ctx)
	if err != nil {
		return Info{}, fmt.Errorf("cannot save into %s: %w", s.Dir, err)
	}
	defer lock.Release()
	// The lock makes these names ours, so whatever a killed save left is simply replaced.
	plain, packed := filepath.Join(s.Dir, ".saving-"+req.Node), filepath.Join(s.Dir, ".packing-"+req.Node)
	tidy := func() { _, _ = os.Remove(plain), os.Remove(packed) }
	tidy()
	defer tidy()

	taken, name, err := s.freeName(ctx, req)
	if err != nil {
		return Info{}, err
	}
	size, err := s.receive(ctx, req, plain)
	if err != nil {
		return Info{}, err
	}
	if err := verify(ctx, plain, "the snapshot that the server sent", req.Progress); err != nil {
		return Info{}, err
	}
	whole := plain
	if req.Compress {
		revision, err := etcd.ReadRevision(plain)
		if err != nil {
			return Info{}, err
		}
		f, err := os.Open(plain)
		if err != nil {
			return Info{}, err
		}
		defer f.Close()
		err = writeNew(packed, func(w io.Writer) error {
			return compress(w, req.Progress.watch(ctx, "Compressing", f, size), name, taken, revision)
		})
		if err != nil {
			return Info{}, fmt.Errorf("compressing the snapshot: %w", err)
		}
		whole, name = packed, name+zipSuffix
	}
	if err := datadir.Move(whole, filepath.Join(s.Dir, name)); err != nil {
		return Info{}, err
	}
	info, _ := s.describe(name)
	return info, nil
}

// lock waits a while for a save that is under way in the same directory.
func (s Store) lock(ctx context.Context) (*datadir.Lock, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		lock, err := datadir.LockDir(s.Dir)
		if !errors.Is(err, datadir.ErrLocked) {
			return lock, err
		}
		if supervisor.Sleep(ctx, 100*time.Millisecond) != nil {
			return nil, err
		}
	}
}

// freeName waits for the next second if this one's name is taken.
func (s Store) freeName(ctx context.Context, req SaveRequest) (time.Time, string, error) {
	for {
		now := time.Now()
		name := fmt.Sprintf("%s-%s-%010d", req.Name, req.Node, now.Unix())
		path := filepath.Join(s.Dir, name)
		if !isFile(path) && !isFile(path+zipSuffix) {
			return now, name, nil
		}
		if err := supervisor.Sleep(ctx, time.Until(now.Truncate(time.Second).Add(time.Second))); err != nil {
			return now, "", err
		}
	}
}

func isFile(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (s Store) receive(ctx context.Context, req SaveRequest, path string) (int64, error) {
	stream, size, err := req.Open(ctx)
	if err != nil {
		return 0, err
	}
	defer stream.Close()
	if size > MaxSize {
		return 0, tooLarge("the database")
	}
	need := size + etcdRoom
	if req.Compress {
		need += size
	}
	if err := datadir.NeedSpace(s.Dir, need); err != nil {
		return 0, err
	}
	err = writeNew(path, func(w io.Writer) error {
		_, err := io.Copy(w, req.Progress.watch(ctx, "Saving", stream, size))
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("the snapshot broke off (%w), and nothing was kept; try again", err)
	}
	return size, nil
}
