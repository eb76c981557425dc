package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"os"
)

// Progress is told how far a long step has come. It may be nil.
type Progress func(step string, done, total int64)

// watch reports the reading of r, and ends it with ctx.
func (p Progress) watch(ctx context.Context, step string, r io.Reader, total int64) io.Reader {
	var done int64
	return readerFunc(func(b []byte) (int, error) {
		if ctx.Err() != nil {
			return 0, context.Cause(ctx)
		}
		n, err := r.Read(b)
		if done += int64(n); p != nil {
			p(step, done, total)
		}
		return n, err
	})
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(b []byte) (int, error) { return f(b) }

func damaged(shown string) error {
	return fmt.Errorf("%s is truncated or altered: it does not match its checksum; copy it again, or use another snapshot", shown)
}

func tooLarge(shown string) error {
	return fmt.Errorf("%s holds more than the limit of 16 GiB for a snapshot", shown)
}

// verify checks the SHA-256 with which etcd ends a snapshot. shown names the file in errors.
func verify(ctx context.Context, path, shown string, progress Progress) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	stat, err := f.Stat()
	if err != nil {
		return err
	}
	if stat.Size() > MaxSize {
		return tooLarge(shown)
	}
	// bbolt's magic number follows the header of its first page.
	const magicAt, magic = 16, 0xED0CDAED
	head := make([]byte, magicAt+4)
	if _, err := f.ReadAt(head, 0); err != nil || binary.NativeEndian.Uint32(head[magicAt:]) != magic {
		return fmt.Errorf("%s is empty, damaged or not an etcd snapshot; give a file that `skerry etcd-snapshot save` wrote", shown)
	}
	size := max(0, stat.Size()-sha256.Size)
	digest := sha256.New()
	if _, err := io.Copy(digest, progress.watch(ctx, "Verifying", io.LimitReader(f, size), size)); err != nil {
		return err
	}
	if stored, err := io.ReadAll(f); err != nil || !bytes.Equal(stored, digest.Sum(nil)) {
		return damaged(shown)
	}
	return nil
}

// writeNew creates a private file, fills it and syncs it.
func writeNew(path string, fill func(io.Writer) error) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := fill(f); err != nil {
		return err
	}
	return f.Sync()
}
