package teardown

import (
	"net/netip"
	"strings"
	"testing"
)

func TestOnlySkerrysRulesAreUndone(t *testing.T) {
	const saved = `*filter
:FORWARD DROP [0:0]
:KUBE-ROUTER-FORWARD - [0:0]
-A FORWARD -j KUBE-ROUTER-FORWARD
COMMIT
*nat
:PREROUTING ACCEPT [0:0]
:DOCKER - [0:0]
:KUBE-SERVICES - [0:0]
:CNI-DN-1 - [0:0]
-A PREROUTING -j DOCKER
-A PREROUTING -m comment --comment "kubernetes service portals" -j KUBE-SERVICES
-A KUBE-SERVICES -j RETURN
-A CNI-DN-1 -p tcp -j DNAT --to-destination 10.88.0.2:80
COMMIT
`
	const want = `*nat
:KUBE-SERVICES - [0:0]
-D PREROUTING -m comment --comment "kubernetes service portals" -j KUBE-SERVICES
-X KUBE-SERVICES
COMMIT
`
	own := ownership{pods: netip.MustParsePrefix("10.42.0.0/16"), flannel: true}
	if got := own.undo(saved); got != want {
		t.Errorf("beside Podman's port, it undoes\n%s", got)
	}
	if got := own.undo(strings.Replace(saved, "10.88.", "10.42.", 1)); !strings.Contains(got, "-X CNI-DN-1\n") {
		t.Errorf("with a pod's port, it undoes\n%s", got)
	}
}
