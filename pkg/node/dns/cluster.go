package dns

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/coredns/caddy"
	corednskube "github.com/coredns/coredns/plugin/kubernetes"
	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
)

// CustomMap is the ConfigMap in kube-system with the user's additions.
const CustomMap = "coredns-custom"

const byAddress = "address"

// cluster is what the process knows from the API. It outlasts reloads, which so need no server.
type cluster struct {
	config  Config
	client  kubernetes.Interface
	names   *corednskube.Kubernetes
	nodes   cache.SharedIndexInformer
	customs cache.SharedIndexInformer
	log     *logrus.Entry
}

func watchCluster(ctx context.Context, c Config, log *logrus.Entry) (*cluster, error) {
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(&clientcmd.ClientConfigLoadingRules{ExplicitPath: c.Kubeconfig}, &clientcmd.ConfigOverrides{})
	rest, err := loader.ClientConfig()
	if err != nil {
		return nil, err
	}
	rest.ContentType = runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(rest)
	if err != nil {
		return nil, err
	}
	// The plugin's options can be set only by parsing them.
	stanza := caddy.NewTestController("dns", fmt.Sprintf("kubernetes %s in-addr.arpa ip6.arpa {\npods insecure\nfallthrough in-addr.arpa ip6.arpa\n}", c.Settings.ClusterDomain))
	stanza.Next()
	names, err := corednskube.ParseStanza(stanza)
	if err != nil {
		return nil, err
	}
	names.ClientConfig = loader
	if _, _, err := names.InitKubeCache(ctx); err != nil {
		return nil, err
	}
	api := client.CoreV1().RESTClient()
	k := &cluster{
		config: c, client: client, names: names, log: log,
		nodes: cache.NewSharedIndexInformer(cache.NewListWatchFromClient(api, "nodes", "", fields.Everything()), &corev1.Node{}, 0, cache.Indexers{byAddress: addressesOf}),
		customs: cache.NewSharedIndexInformer(
			cache.NewListWatchFromClient(api, "configmaps", metav1.NamespaceSystem, fields.OneTermEqualSelector("metadata.name", CustomMap)), &corev1.ConfigMap{}, 0, nil),
	}
	// These end with the process.
	go names.APIConn.Run()
	go k.nodes.RunWithContext(ctx)
	go k.customs.RunWithContext(ctx)
	return k, nil
}

func addressesOf(object any) ([]string, error) {
	node := object.(*corev1.Node)
	addresses := []string{node.Annotations["flannel.alpha.coreos.com/public-ip"]}
	for _, a := range node.Status.Addresses {
		addresses = append(addresses, a.Address)
	}
	return addresses, nil
}

func (k *cluster) awaitSync(ctx context.Context) bool {
	return wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(context.Context) (bool, error) {
		return k.names.APIConn.HasSynced() && k.nodes.HasSynced() && k.customs.HasSynced(), nil
	}) == nil
}

// custom returns the user's Corefile texts, by their key.
func (k *cluster) custom() map[string]string {
	for _, object := range k.customs.GetStore().List() {
		return object.(*corev1.ConfigMap).Data
	}
	return nil
}

// admits reports whether a query is from a pod or a node. Another node's pods come masqueraded.
func (k *cluster) admits(from netip.Addr) bool {
	if k.config.Settings.ClusterCIDR.Contains(from) || from == k.config.IP {
		return true
	}
	nodes, _ := k.nodes.GetIndexer().IndexKeys(byAddress, from.String()) // the index exists
	return len(nodes) > 0
}

// announce marks this node's Node as an endpoint of the Service, unless it has the mark.
func (k *cluster) announce(ctx context.Context) {
	object, exists, _ := k.nodes.GetStore().GetByKey(k.config.NodeName) // a store in memory cannot fail
	if !exists || metav1.HasAnnotation(object.(*corev1.Node).ObjectMeta, Annotation) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"serving"}}}`, Annotation)
	if _, err := k.client.CoreV1().Nodes().Patch(ctx, k.config.NodeName, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		k.log.Debugf("Could not mark the Node: %v", err)
	}
}
