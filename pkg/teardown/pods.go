package teardown

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
	criapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"skerry/pkg/datadir"
	"skerry/pkg/node/containerd"
	"skerry/pkg/node/cri"
)

const (
	// maxGrace caps a pod's own grace period, so that a host does shut down.
	maxGrace = time.Minute
	// slack is what the runtime gets for each step, beyond that.
	slack = 15 * time.Second
)

// StopPods gives each container its stop signal and its grace period, and unmounts the volumes.
// Skerry must have stopped, or its kubelet would start them again.
func (h Host) StopPods(ctx context.Context) error {
	node, err := h.Dir.ReadLocalNode()
	if node == nil || !datadir.Exists(datadir.RunDir) {
		return err
	}
	if h.Dir.IsInUse() {
		return errors.New("skerry is running, and would start its pods again; stop it first")
	}
	if node.Runtime == datadir.ContainerdSocket {
		if len(shims()) == 0 {
			return h.unmountIfOwn()
		}
		var child sync.WaitGroup
		defer child.Wait()
		running, stop := context.WithCancel(ctx)
		defer stop()
		child.Go(func() { _ = containerd.Child(h.Dir, h.Logs).Run(running) }) // only BeforeRestart gives an error
	} else if !h.OwnsKubelet() {
		return nil
	}
	return errors.Join(h.stopThrough(ctx, node.Runtime), h.unmountIfOwn())
}

func (h Host) unmountIfOwn() error {
	if !h.OwnsKubelet() {
		return nil
	}
	return h.unmountVolumes()
}

func (h Host) stopThrough(ctx context.Context, socket string) error {
	var failure error
	if wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 2*slack, true, func(ctx context.Context) (bool, error) {
		_, failure = cri.Ask(ctx, socket)
		return failure == nil, nil
	}) != nil {
		return fmt.Errorf("the container runtime does not answer at %s: %w", socket, failure)
	}
	conn, err := cri.Dial(socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	runtime := criapi.NewRuntimeServiceClient(conn)
	list, err := runtime.ListPodSandbox(ctx, &criapi.ListPodSandboxRequest{})
	if err != nil {
		return err
	}
	// Pods with volumes go first, since another pod may be what serves them.
	var first, second []*criapi.PodSandbox
	for _, pod := range list.Items {
		switch dir := filepath.Join(h.KubeletRoot, "pods", pod.Metadata.Uid); {
		case socket != datadir.ContainerdSocket && !datadir.Exists(dir):
		case slices.ContainsFunc(mountsBelow(dir), func(m *mountinfo.Info) bool {
			return strings.Contains(m.Mountpoint, "/volumes/") && m.FSType != "tmpfs"
		}):
			first = append(first, pod)
		default:
			second = append(second, pod)
		}
	}
	err = h.stopAll(ctx, runtime, first)
	if h.OwnsKubelet() {
		// CSI drivers stage their volumes here.
		err = errors.Join(err, unmountBelow(filepath.Join(h.KubeletRoot, "plugins")))
	}
	return errors.Join(err, h.stopAll(ctx, runtime, second))
}

func (h Host) stopAll(ctx context.Context, runtime criapi.RuntimeServiceClient, pods []*criapi.PodSandbox) error {
	var all errgroup.Group
	for _, pod := range pods {
		all.Go(func() error {
			err := errors.Join(stopContainers(ctx, runtime, pod), unmountBelow(filepath.Join(h.KubeletRoot, "pods", pod.Metadata.Uid)))
			ctx, cancel := context.WithTimeout(ctx, slack)
			defer cancel()
			// This has the CNI take back the pod's link, address and rules.
			_, failure := runtime.StopPodSandbox(ctx, &criapi.StopPodSandboxRequest{PodSandboxId: pod.Id})
			if err = errors.Join(err, failure); err != nil {
				return fmt.Errorf("stopping the pod %s/%s: %w", pod.Metadata.Namespace, pod.Metadata.Name, err)
			}
			return nil
		})
	}
	return all.Wait()
}

func stopContainers(ctx context.Context, runtime criapi.RuntimeServiceClient, pod *criapi.PodSandbox) error {
	list, err := runtime.ListContainers(ctx, &criapi.ListContainersRequest{Filter: &criapi.ContainerFilter{PodSandboxId: pod.Id}})
	var all errgroup.Group
	for _, c := range list.GetContainers() {
		all.Go(func() error {
			grace := maxGrace
			if seconds, err := strconv.Atoi(c.Annotations["io.kubernetes.pod.terminationGracePeriod"]); err == nil {
				grace = min(grace, time.Duration(seconds)*time.Second)
			}
			ctx, cancel := context.WithTimeout(ctx, grace+slack)
			defer cancel()
			_, err := runtime.StopContainer(ctx, &criapi.StopContainerRequest{ContainerId: c.Id, Timeout: int64(grace.Seconds())})
			return err
		})
	}
	return errors.Join(err, all.Wait())
}
