package registrar

import (
	"crypto"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	utilversion "k8s.io/apimachinery/pkg/util/version"

	"skerry/pkg/bootstrap"
	"skerry/pkg/join"
	"skerry/pkg/node/nodestate"
	"skerry/pkg/version"
)

// The rules of enrolment, as pure functions of what was observed.

const (
	// registerWithin is how long a machine that has enrolled keeps its name without a Node.
	registerWithin = 30 * time.Second
	// maxLag is how many minor versions Kubernetes lets a kubelet be behind its API server.
	maxLag = 3
)

// binding ties a name to a machine. It counts for as long as the Node of that name exists.
type binding struct {
	// Key is the SHA-256 of the machine's public key.
	Key    string    `json:"key"`
	Server bool      `json:"server,omitempty"`
	Time   time.Time `json:"time"`
}

func (binding) FormatVersion() int { return 1 }

// claim is an applicant, and the binding that it would get.
type claim struct {
	join.Applicant
	binding
	// certified says that it came with a certificate for this very name.
	certified bool
}

func newClaim(caller join.Caller, a join.Applicant, key crypto.PublicKey, now time.Time) (claim, error) {
	der, err := x509.MarshalPKIXPublicKey(key)
	switch holder := caller.Server + caller.Node; {
	case err != nil || len(validation.IsDNS1123Subdomain(a.Name)) > 0 || !a.IP.Is4():
		return claim{}, join.Refuse("a node needs a key, a DNS name and an IPv4 address")
	case holder != "" && holder != a.Name:
		return claim{}, join.Refuse("the certificate of %s cannot get one for %s; give a token", holder, a.Name)
	}
	return claim{Applicant: a, certified: caller.Node != "", binding: binding{Key: hashKey(der), Server: caller.Server != "", Time: now.UTC()}}, nil
}

// checkAgainstServers refuses a node that is of the wrong version, or that could pose as the API:
// one authority signs for kubelets and servers alike.
func (c claim) checkAgainstServers(ours version.Set, api *x509.Certificate, servers []bootstrap.Server, view join.View) error {
	if c.Server {
		return nil
	}
	theirs, errTheirs := utilversion.ParseGeneric(c.Versions.Kubernetes)
	mine, errMine := utilversion.ParseGeneric(ours.Kubernetes)
	isServerURL := func(host string) bool {
		return slices.ContainsFunc(view.Servers, func(url string) bool { return strings.HasPrefix(url, "https://"+host+":") })
	}
	switch ip := c.IP.String(); {
	case errTheirs != nil || errMine != nil || theirs.Major() != mine.Major() || theirs.Minor() > mine.Minor() || theirs.Minor()+maxLag < mine.Minor():
		return join.Refuse("this node has Kubernetes %s and the server has %s; upgrade the servers first, and keep nodes within %d minor versions of them",
			c.Versions.Kubernetes, ours.Kubernetes, maxLag)
	case slices.ContainsFunc(servers, func(s bootstrap.Server) bool { return s.Name == c.Name }):
		return join.Refuse("%s is the name of a server; give this host its own --node-name", c.Name)
	case api.VerifyHostname(c.Name) == nil || isServerURL(c.Name) || isAddress(c.Name) && c.Name != ip:
		return join.Refuse("the name %s is not free: it belongs to the API, or is another host's address; give another --node-name", c.Name)
	case !c.IP.IsGlobalUnicast() || view.Settings.ServiceCIDR.Contains(c.IP) || view.Settings.ClusterCIDR.Contains(c.IP):
		return join.Refuse("%s cannot be a node's address; give --node-ip, outside the cluster's pod and Service ranges", ip)
	case api.VerifyHostname(ip) == nil || isServerURL(ip):
		return join.Refuse("%s is an address of the API; give this host's own as --node-ip, or run `skerry member remove` for the server that had it", ip)
	}
	return nil
}

func isAddress(name string) bool {
	return len(validation.IsValidIPForLegacyField(nil, name, false, nil)) == 0
}

// checkAgainstNodes refuses a name that another machine holds. An error that is no refusal means
// that the applicant should wait.
func (c claim) checkAgainstNodes(held *binding, nodes []corev1.Node) error {
	var own *corev1.Node
	for i, n := range nodes {
		if n.Name == c.Name {
			own = &nodes[i]
		} else if !c.Server && nodestate.IsReady(&n) && nodestate.InternalIP(&n) == c.IP.String() {
			return fmt.Errorf("the node %s has the address %s and is still Ready; if this host replaces it, delete that Node", n.Name, c.IP)
		}
	}
	// A Node that an admin made in advance has never had a kubelet.
	inUse := own != nil && own.Status.NodeInfo.KubeletVersion != ""
	switch {
	case held != nil && held.Key == c.Key:
	case held == nil && (c.certified || c.Server):
		// The cluster was restored from before this node came.
	case held != nil && held.Server && c.Server:
		// Membership has already settled which server has this name.
	case inUse || held != nil && c.certified:
		return join.Refuse("the name %[1]s belongs to another machine; give this one its own --node-name, or if it replaces that one, first run `skerry kubectl delete node %[1]s`", c.Name)
	case held != nil && c.Time.Sub(held.Time) < registerWithin:
		return fmt.Errorf("another machine has just taken the name %s, and has %s to register", c.Name, registerWithin)
	}
	return nil
}
