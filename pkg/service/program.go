package service

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"skerry/pkg/datadir"
)

const (
	defaultBinDir = "/usr/local/bin"
	// packageDir is the package manager's, which alone puts a skerry there or takes it away.
	packageDir = "/usr/bin"
	self       = "/proc/self/exe"
)

func tools() []string   { return []string{"kubectl", "crictl"} }
func scripts() []string { return []string{"skerry-killall.sh", "skerry-uninstall.sh"} }

// program is the path of the installed binary.
type program string

// OpenRC evaluates the path of a command, and systemd takes no quotes in one.
var safePath = regexp.MustCompile(`^/[\w@+=,./-]*$`)

func chooseProgram(binDir string, before Installation) (program, error) {
	running, err := os.Executable()
	switch {
	case binDir != "" && !safePath.MatchString(binDir):
		return "", fmt.Errorf("a service cannot run a program in %q; choose a directory whose path has no spaces or punctuation", binDir)
	case binDir != "":
		return program(filepath.Join(binDir, "skerry")), nil
	case running == filepath.Join(packageDir, "skerry"):
		return program(running), nil
	case before.Binary != "" && filepath.Dir(before.Binary) != packageDir:
		return program(before.Binary), nil
	}
	return program(filepath.Join(defaultBinDir, "skerry")), err
}

func (p program) beside(name string) string { return filepath.Join(filepath.Dir(string(p)), name) }

// Sum returns a file's SHA-256.
func Sum(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, f)
	return hash.Sum(nil), err
}

// isCurrent reports whether it is the binary that is running.
func (p program) isCurrent() bool {
	there, errThere := os.Stat(string(p))
	own, errOwn := os.Stat(self)
	if errThere != nil || errOwn != nil || there.Size() != own.Size() {
		return false
	}
	if os.SameFile(there, own) {
		return true
	}
	a, errA := Sum(string(p))
	b, errB := Sum(self)
	return errA == nil && errB == nil && bytes.Equal(a, b)
}

// replace puts the running binary there in one step, which disturbs no process of the old one.
func (p program) replace() error {
	dir := filepath.Dir(string(p))
	source, err := os.Open(self)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	out, err := renameio.NewPendingFile(string(p), renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o755))
	if err == nil {
		defer func() { _ = out.Cleanup() }()
		if _, err = io.Copy(out, source); err == nil {
			err = out.CloseAtomicallyReplace()
		}
	}
	if err != nil {
		return fmt.Errorf("installing %s: %w; make room there, or choose another directory with INSTALL_SKERRY_BIN_DIR", p, err)
	}
	return datadir.Sync(dir)
}

// addCompanions writes the scripts, and links each tool that the host lacks.
func (p program) addCompanions() error {
	if filepath.Dir(string(p)) == packageDir {
		return nil
	}
	var errs []error
	for _, name := range scripts() {
		text, err := files.ReadFile("files/" + name)
		errs = append(errs, err, file{p.beside(name), text, 0o755}.write())
	}
	for _, name := range tools() {
		if _, err := exec.LookPath(name); err != nil && !datadir.Exists(p.beside(name)) {
			errs = append(errs, os.Symlink("skerry", p.beside(name)))
		}
	}
	return errors.Join(errs...)
}

// remove leaves a tool that is not its own link.
func (p program) remove() error {
	var errs []error
	for _, name := range tools() {
		if target, _ := os.Readlink(p.beside(name)); target == "skerry" {
			errs = append(errs, os.Remove(p.beside(name)))
		}
	}
	for _, name := range append(scripts(), "skerry") {
		errs = append(errs, datadir.Remove(p.beside(name)))
	}
	return errors.Join(errs...)
}

// NeedsRoot is false for a request that only puts the program where this user may write.
func (r Request) NeedsRoot() bool {
	dir := r.BinDir
	for dir != "" && !datadir.Exists(dir) {
		dir = filepath.Dir(dir)
	}
	return !r.SkipService || r.Role != "" || len(r.Settings) > 0 || unix.Access(dir, unix.W_OK) != nil
}

// InstallProgram carries out a request that needs no root, and returns where the binary is.
func (r Request) InstallProgram() (string, error) {
	p := program(filepath.Join(r.BinDir, "skerry"))
	if !p.isCurrent() {
		if err := p.replace(); err != nil {
			return "", err
		}
	}
	return string(p), p.addCompanions()
}
