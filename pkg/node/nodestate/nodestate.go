// Package nodestate reads Node objects.
package nodestate

import corev1 "k8s.io/api/core/v1"

// Ready returns the Node's Ready condition. It is Unknown when its kubelet has not been heard from.
func Ready(n *corev1.Node) corev1.NodeCondition {
	for _, c := range n.Status.Conditions {
		if c.Type == corev1.NodeReady {
			return c
		}
	}
	return corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}
}

// IsReady reports whether the Node takes pods.
func IsReady(n *corev1.Node) bool { return Ready(n).Status == corev1.ConditionTrue }

// InternalIP returns the Node's address, or nothing.
func InternalIP(n *corev1.Node) string {
	for _, a := range n.Status.Addresses {
		if a.Type == corev1.NodeInternalIP {
			return a.Address
		}
	}
	return ""
}
