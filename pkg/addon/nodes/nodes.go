// Package nodes keeps up the objects that follow from the Nodes: servers' role labels, the
// RuntimeClasses of the runtimes that nodes have, and the endpoints of the cluster's DNS.
package nodes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"skerry/pkg/bootstrap"
	"skerry/pkg/config"
	"skerry/pkg/node/containerd"
)

// lookEvery is how soon a change other than a Node's is followed, and a failure is tried again.
const lookEvery = 10 * time.Second

const (
	controlPlaneRole = "node-role.kubernetes.io/control-plane"
	etcdRole         = "node-role.kubernetes.io/etcd"
)

// Controller runs on the holder of the lease.
type Controller struct {
	Kube     kubernetes.Interface
	Servers  func(context.Context) ([]bootstrap.Server, error)
	Disabled func(context.Context) (config.Disabled, error)
	// HasEtcd is false when the datastore is external.
	HasEtcd bool
	Log     *logrus.Entry

	// classes are those that exist, or that the user has deleted since.
	classes []string
}

// Run returns when ctx ends.
func (c *Controller) Run(ctx context.Context) {
	changed := make(chan struct{}, 1)
	poke := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(c.Kube.CoreV1().RESTClient(), "nodes", "", fields.Everything()), ObjectType: &corev1.Node{},
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: func(any) { poke() }, UpdateFunc: func(any, any) { poke() }, DeleteFunc: func(any) { poke() }},
	})
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { informer.RunWithContext(ctx) })
	for failures := 0; cache.WaitForCacheSync(ctx.Done(), informer.HasSynced); {
		var nodes []*corev1.Node
		for _, object := range store.List() {
			nodes = append(nodes, object.(*corev1.Node))
		}
		pause := lookEvery
		if err := c.sync(ctx, nodes); err == nil {
			failures = 0
		} else if failures, pause = failures+1, time.Second; failures == 30 {
			c.Log.Warnf("Cannot keep up the DNS endpoints, role labels and RuntimeClasses, and keeps trying: %v", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-time.After(pause):
		}
	}
}

func (c *Controller) sync(ctx context.Context, nodes []*corev1.Node) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return errors.Join(c.syncDNS(ctx, nodes), c.syncRoles(ctx, nodes), c.syncClasses(ctx, nodes))
}

// syncRoles sets the labels that a kubelet may not give itself.
func (c *Controller) syncRoles(ctx context.Context, nodes []*corev1.Node) error {
	servers, err := c.Servers(ctx)
	for _, n := range nodes {
		if !slices.ContainsFunc(servers, func(s bootstrap.Server) bool { return s.Name == n.Name }) {
			continue
		}
		for role, has := range map[string]bool{controlPlaneRole: true, etcdRole: c.HasEtcd} {
			if has && !metav1.HasLabel(n.ObjectMeta, role) {
				_, failure := c.Kube.CoreV1().Nodes().Patch(ctx, n.Name, types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{%q:"true"}}}`, role), metav1.PatchOptions{})
				err = errors.Join(err, failure)
			}
		}
	}
	return err
}

func (c *Controller) syncClasses(ctx context.Context, nodes []*corev1.Node) error {
	for name := range maps.Keys(containerd.OptionalRuntimes()) {
		offered := slices.ContainsFunc(nodes, func(n *corev1.Node) bool {
			return slices.ContainsFunc(n.Status.RuntimeHandlers, func(h corev1.NodeRuntimeHandler) bool { return h.Name == name })
		})
		if !offered || slices.Contains(c.classes, name) {
			continue
		}
		_, err := c.Kube.NodeV1().RuntimeClasses().Create(ctx, &nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Handler: name}, metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
		c.classes = append(c.classes, name)
	}
	return nil
}
