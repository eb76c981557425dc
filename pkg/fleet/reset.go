package fleet

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"

	"skerry/pkg/datadir"
)

// Reset uninstalls skerry from every host, with these flags of `service uninstall`. The servers leave
// one by one, so the first is the last, and saves a snapshot.
func (f File) Reset(ctx context.Context, progress io.Writer, flags ...string) error {
	machines := f.machines(progress)
	if err := each(machines, func(m *machine) error { return m.probe(ctx) }); err != nil {
		return fmt.Errorf("no host was changed: %w", err)
	}
	uninstall := func(m *machine) error {
		if m.skerry == "" {
			m.say("skerry is not installed")
			return nil
		}
		m.say("uninstalling")
		answer, err := m.call(ctx, append([]string{"service", "uninstall", "--yes"}, flags...)...)
		for line := range strings.Lines(answer) {
			if !strings.HasPrefix(line, "To finish") {
				m.say("%s", strings.TrimSpace(line))
			}
		}
		return err
	}
	if err := each(where(machines, (*machine).isAgent), uninstall); err != nil {
		return err
	}
	for _, m := range slices.Backward(where(machines, (*machine).isServer)) {
		if err := each([]*machine{m}, uninstall); err != nil {
			return err
		}
	}
	if old, err := clientcmd.LoadFromFile(f.Kubeconfig); err == nil && isOwn(old) {
		return datadir.Remove(f.Kubeconfig)
	}
	return nil
}
