package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	watchtools "k8s.io/client-go/tools/watch"

	"skerry/pkg/config"
	"skerry/pkg/kube/kubelet"
	"skerry/pkg/kube/proxy"
	"skerry/pkg/logging"
	"skerry/pkg/node/network"
	"skerry/pkg/node/nodestate"
)

// NodeCommand is the hidden one as which the binary runs the node child.
const NodeCommand = "node"

// ChildConfig is all that the node child is told. A part that is turned off is nil.
type ChildConfig struct {
	Kubelet kubelet.Config
	Proxy   *proxy.Config
	Network *network.Config
}

// RunChild is the node child: the kubelet, kube-proxy and flannel. They exit their process at will,
// and none can start twice in one. It calls ready when the Node is.
func RunChild(ctx context.Context, c ChildConfig, logs *logging.Stream, ready func()) error {
	runKubelet, err := kubelet.New(ctx, c.Kubelet, logs)
	if err != nil {
		return err
	}
	var runProxy func(context.Context) error
	if c.Proxy != nil {
		if runProxy, err = proxy.New(*c.Proxy, logs); err != nil {
			return err
		}
	}
	own, err := newOwnNode(c.Kubelet)
	if err != nil {
		return err
	}

	parent := ctx
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	// None of these can be stopped or waited for. They end with the process.
	run := func(name string, work func() error) {
		go func() { end(fmt.Errorf("%s ended: %w", name, cmp.Or(work(), errors.New("it was told to stop")))) }()
	}
	run("the kubelet", runKubelet)
	go func() {
		node, err := own.await(ctx, func(*corev1.Node) bool { return true })
		if err != nil {
			end(err)
			return
		}
		if c.Network != nil {
			run("flannel", func() error { return network.Run(ctx, *c.Network, own.awaitRange, logs.Own("network")) })
		}
		if runProxy != nil {
			run("kube-proxy", func() error { return runProxy(ctx) })
		}
		if err := own.label(ctx, node, c.Kubelet.Node.Labels); err != nil {
			logs.Own("node").Warnf("Could not set the Node's labels: %v", err)
		}
		end(own.follow(ctx, node.UID, ready))
	}()
	<-ctx.Done()
	if parent.Err() != nil {
		return nil
	}
	return context.Cause(ctx)
}

// ownNode is this host's Node object.
type ownNode struct {
	name   string
	client kubernetes.Interface
}

func newOwnNode(c kubelet.Config) (ownNode, error) {
	rest, err := clientcmd.BuildConfigFromFlags("", c.Files.Kubeconfig())
	if err != nil {
		return ownNode{}, err
	}
	client, err := kubernetes.NewForConfig(rest)
	return ownNode{name: c.Node.Name, client: client}, err
}

var errDeleted = errors.New("this host's Node was deleted, and the kubelet registers it only when it starts; to take the host out of the cluster, stop skerry first")

func (o ownNode) await(ctx context.Context, done func(*corev1.Node) bool) (*corev1.Node, error) {
	source := cache.NewListWatchFromClient(o.client.CoreV1().RESTClient(), "nodes", "", fields.OneTermEqualSelector("metadata.name", o.name))
	event, err := watchtools.UntilWithSync(ctx, source, &corev1.Node{}, nil, func(e watch.Event) (bool, error) {
		if e.Type == watch.Deleted {
			return false, errDeleted
		}
		return done(e.Object.(*corev1.Node)), nil
	})
	if err != nil {
		return nil, err
	}
	return event.Object.(*corev1.Node), nil
}

func (o ownNode) awaitRange(ctx context.Context) (netip.Prefix, error) {
	node, err := o.await(ctx, func(n *corev1.Node) bool { return n.Spec.PodCIDR != "" })
	if err != nil {
		return netip.Prefix{}, err
	}
	return netip.ParsePrefix(node.Spec.PodCIDR)
}

// follow calls ready once, and returns when the Node is gone.
func (o ownNode) follow(ctx context.Context, uid types.UID, ready func()) error {
	ready = sync.OnceFunc(ready)
	_, err := o.await(ctx, func(n *corev1.Node) bool {
		if nodestate.IsReady(n) {
			ready()
		}
		return n.UID != uid
	})
	return cmp.Or(err, errDeleted)
}

// label sets those that were added or changed since the kubelet registered the Node.
func (o ownNode) label(ctx context.Context, node *corev1.Node, labels []config.Label) error {
	var patch metav1.PartialObjectMetadata
	for _, l := range labels {
		if value, has := node.Labels[l.Key]; !has || value != l.Value {
			metav1.SetMetaDataLabel(&patch.ObjectMeta, l.Key, l.Value)
		}
	}
	body, err := json.Marshal(patch)
	if err == nil && len(patch.Labels) > 0 {
		_, err = o.client.CoreV1().Nodes().Patch(ctx, o.name, types.MergePatchType, body, metav1.PatchOptions{})
	}
	return err
}
