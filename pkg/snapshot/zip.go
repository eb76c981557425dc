package snapshot

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"skerry/pkg/datadir"
)

const zipSuffix = ".zip"

// zipComment lets a listing show the revision without unpacking the snapshot.
type zipComment struct {
	Revision int64 `json:"revision"`
}

func (zipComment) FormatVersion() int { return 1 }

func compress(w io.Writer, plain io.Reader, name string, taken time.Time, revision int64) error {
	comment, err := datadir.Encode(zipComment{Revision: revision})
	if err != nil {
		return err
	}
	archive := zip.NewWriter(w)
	header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: taken}
	header.SetMode(0o600)
	entry, err := archive.CreateHeader(header)
	if err != nil {
		return err
	}
	if _, err := io.Copy(entry, plain); err != nil {
		return err
	}
	return errors.Join(archive.SetComment(string(comment)), archive.Close())
}

func revisionOfZip(path string) int64 {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return 0
	}
	defer archive.Close()
	comment, _ := datadir.Decode[zipComment]([]byte(archive.Comment))
	return comment.Revision
}

// isZip goes by the content, since a file may have been renamed on its way here.
func isZip(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	magic := make([]byte, 4)
	_, err = io.ReadFull(f, magic)
	return err == nil && string(magic) == "PK\x03\x04"
}

// unpack writes the archive's one file to the path to. The name inside the archive is never used.
func unpack(ctx context.Context, path, to string, progress Progress) error {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return damaged(path)
	}
	defer archive.Close()
	if _, err := datadir.Decode[zipComment]([]byte(archive.Comment)); datadir.IsNewerFormat(err) {
		return fmt.Errorf("cannot read %s: %w", path, err)
	}
	files := slices.DeleteFunc(archive.File, func(f *zip.File) bool {
		return f.FileInfo().IsDir() || strings.HasPrefix(f.Name, "__MACOSX/")
	})
	switch {
	case len(files) != 1 || !filepath.IsLocal(files[0].Name):
		return fmt.Errorf("%s is not a compressed snapshot, which holds one file with a plain name; unpack it yourself and give the snapshot's path", path)
	case files[0].UncompressedSize64 > MaxSize:
		return tooLarge(path)
	}
	size := int64(files[0].UncompressedSize64)
	if err := datadir.NeedSpace(filepath.Dir(to), size); err != nil {
		return err
	}
	// The reader fails if the data outgrows the size that was declared.
	entry, err := files[0].Open()
	if err != nil {
		return damaged(path)
	}
	defer entry.Close()
	err = writeNew(to, func(w io.Writer) error {
		_, err := io.Copy(w, progress.watch(ctx, "Unpacking", entry, size))
		return err
	})
	if _, disk := errors.AsType[*os.PathError](err); err != nil && !disk && ctx.Err() == nil {
		return damaged(path)
	}
	return err
}
