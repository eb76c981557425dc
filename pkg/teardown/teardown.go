// Package teardown takes away what a node has made on its host, and nothing that is anyone else's.
package teardown

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"skerry/pkg/datadir"
	"skerry/pkg/logging"
	"skerry/pkg/node/dns"
	"skerry/pkg/node/member"
)

// Host is the host of a data directory.
type Host struct {
	Dir datadir.Dir
	// KubeletRoot is where the kubelet keeps pods' volumes.
	KubeletRoot string
	Logs        *logging.Stream
}

// StopSkerry ends one that was started by hand.
func (h Host) StopSkerry(ctx context.Context) error {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		if pid := h.Dir.Holder(); pid > 0 {
			_ = syscall.Kill(pid, signal) // it may just have ended
		}
		if wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 15*time.Second, true, func(context.Context) (bool, error) { return !h.Dir.IsInUse(), nil }) == nil {
			return nil
		}
	}
	return fmt.Errorf("a skerry that uses %s does not stop; end it, and try again", h.Dir)
}

// OwnsKubelet reports whether the paths and rules that all Kubernetes nodes use are skerry's: it has
// run a node here, and no other kubelet has taken over. Skerry itself must have stopped.
func (h Host) OwnsKubelet() bool {
	conn, err := net.DialTimeout("unix", filepath.Join(h.KubeletRoot, "pod-resources", "kubelet.sock"), time.Second)
	if err == nil {
		_ = conn.Close()
	}
	return err != nil && datadir.Exists(h.Dir.LocalNode())
}

// Clear stops the pods, and removes the node's processes, mounts, links and rules. Its data stays.
func (h Host) Clear(ctx context.Context) error {
	if err := h.StopPods(ctx); err != nil {
		h.Logs.For("pods").Warnf("Killing the pods that could not be stopped in order: %v", err)
	}
	errs := []error{dns.Dismiss(h.Dir), killLeftovers(ctx), unmountBelow(datadir.RunDir, h.Dir.ContainerdRoot())}
	// A reboot has cleared what an earlier node made, and what is there now is someone else's.
	if datadir.Exists(datadir.RunDir) && h.OwnsKubelet() {
		errs = append(errs, h.unmountVolumes(), unmountSelfBind(h.KubeletRoot))
		view, err := member.Remembered(h.Dir)
		if errs = append(errs, err); view != nil {
			errs = append(errs, clearNetwork(ctx, view.Settings))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	_, err := RemoveTree(datadir.RunDir)
	return err
}

func (h Host) unmountVolumes() error {
	return errors.Join(unmountBelow(filepath.Join(h.KubeletRoot, "pods")), unmountBelow(filepath.Join(h.KubeletRoot, "plugins")))
}
