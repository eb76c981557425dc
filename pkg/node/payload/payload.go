// Package payload is the programs that the binary carries for its node, and their unpacking.
// They run often or once for each pod, so they must not pay the large binary's start-up.
package payload

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"skerry/pkg/datadir"
)

//go:embed files
var embedded embed.FS

// IndexFile lists a payload's programs. Each lies beside it, with Suffix after its name.
const (
	IndexFile = "index.json"
	Suffix    = ".zst"
)

// Program is one entry of the index.
type Program struct {
	Name   string `json:"name"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// Payload is a set of compressed programs.
type Payload struct {
	files    fs.FS
	programs []Program
	hash     string
}

// Builtin returns the payload of this binary.
func Builtin() (Payload, error) {
	files, err := fs.Sub(embedded, "files")
	if err != nil {
		return Payload{}, err
	}
	return Open(files)
}

// Open reads a payload's index.
func Open(files fs.FS) (Payload, error) {
	p := Payload{files: files}
	index, err := fs.ReadFile(files, IndexFile)
	if err != nil || json.Unmarshal(index, &p.programs) != nil {
		return Payload{}, errors.New("this binary was built without its container runtime; build it with `make build`")
	}
	sum := sha256.Sum256(index)
	p.hash = hex.EncodeToString(sum[:8])
	return p, nil
}

// Unpack makes sure that the named programs, or all, lie whole in the payload's directory under bin,
// and returns that directory. Each program appears in one step, after its hash has been checked,
// so several processes may unpack at once.
func (p Payload) Unpack(bin string, only ...string) (string, error) {
	dir := filepath.Join(bin, p.hash)
	if err := datadir.MkdirAll(dir); err != nil {
		return "", err
	}
	var group errgroup.Group
	group.SetLimit(2)
	for _, program := range p.programs {
		if len(only) == 0 || slices.Contains(only, program.Name) {
			group.Go(func() error { return p.unpack(program, filepath.Join(dir, program.Name)) })
		}
	}
	if err := group.Wait(); err != nil {
		return "", fmt.Errorf("unpacking the container runtime into %s: %w", dir, err)
	}
	return dir, datadir.Sync(dir)
}

func (p Payload) unpack(program Program, path string) error {
	if program.isAt(path) {
		return nil
	}
	if err := datadir.NeedSpace(filepath.Dir(path), program.Size); err != nil {
		return err
	}
	packed, err := p.files.Open(program.Name + Suffix)
	if err != nil {
		return err
	}
	defer packed.Close()
	plain, err := zstd.NewReader(packed, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return err
	}
	defer plain.Close()
	out, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o755))
	if err != nil {
		return err
	}
	defer func() { _ = out.Cleanup() }()
	whole, err := program.matches(io.TeeReader(plain, out))
	if _, writing := errors.AsType[*fs.PathError](err); writing {
		return err
	}
	if !whole {
		return fmt.Errorf("the %s inside this binary is damaged; install skerry again", program.Name)
	}
	return out.CloseAtomicallyReplace()
}

func (p Program) isAt(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	info, err := f.Stat()
	whole, _ := p.matches(f)
	return whole && err == nil && info.Mode()&0o100 != 0
}

func (p Program) matches(r io.Reader) (bool, error) {
	hash := sha256.New()
	_, err := io.Copy(hash, r)
	return err == nil && hex.EncodeToString(hash.Sum(nil)) == p.SHA256, err
}

// Install unpacks everything, points the link at it, and removes the payloads of other versions.
// Running programs keep their files, and find their helpers through the link.
func (p Payload) Install(link string) error {
	bin := filepath.Dir(link)
	if _, err := p.Unpack(bin); err != nil {
		return err
	}
	if target, _ := os.Readlink(link); target == p.hash {
		return nil
	}
	if err := renameio.Symlink(p.hash, link); err != nil {
		return err
	}
	entries, err := os.ReadDir(bin)
	errs := []error{err, datadir.Sync(bin)}
	for _, e := range entries {
		if _, err := hex.DecodeString(e.Name()); err == nil && e.IsDir() && len(e.Name()) == len(p.hash) && e.Name() != p.hash {
			errs = append(errs, datadir.Remove(filepath.Join(bin, e.Name())))
		}
	}
	return errors.Join(errs...)
}
