package nodes

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skerry/pkg/config"
	"skerry/pkg/node/dns"
	"skerry/pkg/node/nodestate"
)

const dnsSlice = "kube-dns-nodes"

// syncDNS points the kube-dns Service at the nodes' DNS processes.
func (c *Controller) syncDNS(ctx context.Context, nodes []*corev1.Node) error {
	disabled, err := c.Disabled(ctx)
	if err != nil {
		return err
	}
	client, want := c.Kube.DiscoveryV1().EndpointSlices(metav1.NamespaceSystem), dnsEndpoints(nodes)
	have, err := client.Get(ctx, dnsSlice, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err) && disabled.Has(config.CoreDNS):
		return nil
	case apierrors.IsNotFound(err):
		_, err = client.Create(ctx, want, metav1.CreateOptions{})
	case err != nil:
	case disabled.Has(config.CoreDNS):
		err = client.Delete(ctx, dnsSlice, metav1.DeleteOptions{})
	case !equality.Semantic.DeepEqual(have.Endpoints, want.Endpoints) || !equality.Semantic.DeepEqual(have.Ports, want.Ports):
		have.Endpoints, have.Ports = want.Endpoints, want.Ports
		_, err = client.Update(ctx, have, metav1.UpdateOptions{})
	}
	return err
}

func dnsEndpoints(nodes []*corev1.Node) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: dnsSlice, Labels: map[string]string{discoveryv1.LabelServiceName: "kube-dns", discoveryv1.LabelManagedBy: "skerry.io"}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports: []discoveryv1.EndpointPort{
			{Name: new("dns"), Protocol: new(corev1.ProtocolUDP), Port: new(int32(dns.Port))},
			{Name: new("dns-tcp"), Protocol: new(corev1.ProtocolTCP), Port: new(int32(dns.Port))},
		},
	}
	for _, n := range slices.SortedFunc(slices.Values(nodes), func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) }) {
		// The API would refuse the whole slice for one address of another kind.
		if ip, _ := netip.ParseAddr(nodestate.InternalIP(n)); ip.Is4() && ip.IsGlobalUnicast() && metav1.HasAnnotation(n.ObjectMeta, dns.Annotation) {
			slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
				Addresses: []string{ip.String()}, NodeName: new(n.Name),
				// A Node that waits for its pod network is not Ready, but its DNS serves.
				Conditions: discoveryv1.EndpointConditions{Ready: new(nodestate.Ready(n).Status != corev1.ConditionUnknown)},
				// With this, kube-proxy sends each node's queries to that node's own process.
				Hints: &discoveryv1.EndpointHints{ForNodes: []discoveryv1.ForNode{{Name: n.Name}}},
			})
		}
	}
	return slice
}
