package fleet

import (
	"bytes"
	"context"
	"debug/elf"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"skerry/pkg/config"
	"skerry/pkg/datadir"
	"skerry/pkg/service"
)

// Binary is a skerry to install.
type Binary struct {
	Path string
	// machine is its architecture as `uname -m` has it.
	machine, sum string
}

// OpenBinary reads what a file is for.
func OpenBinary(path string) (Binary, error) {
	f, err := elf.Open(path)
	if err != nil {
		return Binary{}, fmt.Errorf("%s is not a Linux program (%w); give a skerry binary that is not compressed", path, err)
	}
	defer f.Close()
	sum, err := service.Sum(path)
	return Binary{Path: path, sum: hex.EncodeToString(sum), machine: map[elf.Machine]string{elf.EM_X86_64: "x86_64", elf.EM_AARCH64: "aarch64"}[f.Machine]}, err
}

// uploadDir is where a binary waits until every host has passed its checks. Programs must be able to
// run on that disk in any case.
const uploadDir = "/var/lib/skerry-upload"

// machine is a host in one run.
type machine struct {
	Host
	progress *progress
	// skerry is the program there that the run calls, or empty if there is none.
	skerry   string
	arch     string
	sum      string
	uploaded bool
	report   service.Report
}

func (m *machine) run(ctx context.Context, stdin io.Reader, script string, args ...string) (string, error) {
	return m.ssh(ctx, asRoot(script, args...), stdin, io.Discard)
}

// call runs a skerry command there.
func (m *machine) call(ctx context.Context, args ...string) (string, error) {
	return m.run(ctx, nil, `exec "$@"`, append([]string{m.skerry}, args...)...)
}

// probe logs in, and finds the skerry that is installed.
func (m *machine) probe(ctx context.Context) error {
	answer, err := m.run(ctx, nil, `uname -m; path=$(grep -so "\"binary\":\"[^\"]*" /etc/skerry/service.json | cut -d\" -f4); `+
		`[ -x "$path" ] || path=$(command -v skerry) || exit 0; sha256sum "$path"`)
	fields := append(strings.Fields(answer), "", "", "")
	m.arch, m.sum, m.skerry = fields[0], fields[1], fields[2]
	return err
}

// upload sends the binary for the host's architecture, unless it has that one.
func (m *machine) upload(ctx context.Context, binaries []Binary) error {
	for _, b := range binaries {
		if b.machine != m.arch {
			continue
		}
		if b.sum == m.sum {
			return nil
		}
		f, err := os.Open(b.Path)
		if err != nil {
			return err
		}
		defer f.Close()
		m.say("uploading the binary")
		m.uploaded, m.skerry = true, uploadDir+"/skerry"
		answer, err := m.run(ctx, f, `rm -rf "$1"; mkdir -m 700 "$1"; cat >"$1/skerry"; chmod 700 "$1/skerry"; sha256sum "$1/skerry"`, uploadDir)
		if err == nil && !strings.HasPrefix(answer, b.sum) {
			return errors.New("the binary did not arrive whole; try again")
		}
		return err
	}
	return fmt.Errorf("there is no binary for its architecture, %s; give one with --binary", m.arch)
}

// tidy removes the upload, even when the run was interrupted.
func (m *machine) tidy(ctx context.Context) error {
	if !m.uploaded {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
	defer cancel()
	_, err := m.run(ctx, nil, `rm -rf "$1"`, uploadDir)
	return err
}

func (m *machine) request(wait time.Duration, more ...config.Change) service.Request {
	r := service.Request{Role: m.Role, Owned: []string{}, Wait: wait}
	for _, c := range m.Settings {
		if r.Settings = append(r.Settings, c); c.Name == "agent-token" {
			c.Name += "-file"
		}
		r.Owned = append(r.Owned, c.Name)
	}
	r.Settings = append(r.Settings, more...)
	return r
}

func (m *machine) send(ctx context.Context, command string, r service.Request, progress io.Writer) (string, error) {
	input, err := datadir.Encode(r)
	if err != nil {
		return "", err
	}
	return m.ssh(ctx, asRoot(`exec "$@"`, m.skerry, "service", command), bytes.NewReader(input), progress)
}

func (m *machine) inspect(ctx context.Context, r service.Request) error {
	answer, err := m.send(ctx, "inspect", r, io.Discard)
	if err != nil {
		return err
	}
	if m.report, err = datadir.Decode[service.Report]([]byte(answer)); err != nil {
		return fmt.Errorf("cannot read what its skerry says: %w", err)
	}
	return nil
}

// install returns when the host is ready.
func (m *machine) install(ctx context.Context, r service.Request) error {
	if _, err := m.send(ctx, "apply", r, &relay{machine: m}); err != nil {
		return err
	}
	m.report.Problem = ""
	m.say("ready")
	return nil
}

func (m *machine) say(format string, args ...any) {
	m.progress.say(m.Address, fmt.Sprintf(format, args...))
}

// relay shows what a host says, line by line. Its error is shown when the run ends.
type relay struct {
	machine *machine
	partial string
}

func (r *relay) Write(p []byte) (int, error) {
	lines := strings.Split(r.partial+string(p), "\n")
	for _, line := range lines[:len(lines)-1] {
		if !strings.HasPrefix(line, "skerry: ") {
			r.machine.say("%s", line)
		}
	}
	r.partial = lines[len(lines)-1]
	return len(p), nil
}

// progress is one line for each step of each host.
type progress struct {
	mu    sync.Mutex
	out   io.Writer
	width int
}

func (p *progress) say(address, message string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fmt.Fprintf(p.out, "%-*s  %s\n", p.width, address, message)
}

func (f File) machines(out io.Writer) []*machine {
	p := &progress{out: out}
	var machines []*machine
	for _, h := range f.Hosts {
		p.width = max(p.width, len(h.Address))
		machines = append(machines, &machine{Host: h, progress: p})
	}
	return machines
}

// atOnce stays below the number of logins that a jump host lets begin together.
const atOnce = 8

// each works on the machines together, and names every one that fails.
func each(machines []*machine, work func(*machine) error) error {
	errs := make([]error, len(machines))
	slots := make(chan struct{}, atOnce)
	var all sync.WaitGroup
	for i, m := range machines {
		all.Go(func() {
			slots <- struct{}{}
			defer func() { <-slots }()
			if err := work(m); err != nil {
				errs[i] = fmt.Errorf("%s: %w", m.Address, err)
			}
		})
	}
	all.Wait()
	return errors.Join(errs...)
}
