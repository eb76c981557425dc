package cluster

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	utilversion "k8s.io/apimachinery/pkg/util/version"

	"skerry/pkg/etcd"
	"skerry/pkg/join"
	"skerry/pkg/version"
)

// The rules of membership, as pure functions of what was observed.

// seen is a member, and whether it answered just now.
type seen struct {
	etcd.Peer
	alive bool
}

// checkCandidate refuses a candidate that is malformed or too far from this server's versions.
func checkCandidate(c join.Candidate, ours version.Set) error {
	for _, url := range []string{c.PeerURL, c.URL} {
		addr, isHTTPS := strings.CutPrefix(url, "https://")
		if _, err := netip.ParseAddrPort(addr); err != nil || !isHTTPS {
			return join.Refuse("a joiner's addresses must have the form https://IP:PORT")
		}
	}
	if c.ID == 0 || len(validation.IsDNS1123Subdomain(c.Name)) > 0 {
		return join.Refuse("a joiner needs a member ID and a DNS name")
	}
	if !withinOneMinor(c.Versions.Kubernetes, ours.Kubernetes) || !withinOneMinor(c.Versions.Etcd, ours.Etcd) {
		return join.Refuse("this server runs skerry %s and the cluster runs %s, more than one minor version apart; install the cluster's version here", c.Versions, ours)
	}
	return nil
}

func withinOneMinor(a, b string) bool {
	x, errX := utilversion.ParseGeneric(a)
	y, errY := utilversion.ParseGeneric(b)
	return errX == nil && errY == nil && x.Major() == y.Major() && max(x.Minor(), y.Minor())-min(x.Minor(), y.Minor()) <= 1
}

// makeWay returns the members that must go before the candidate can be added: its own dead
// predecessor, and a dead learner. An error that is no refusal means that it should wait.
func makeWay(c join.Candidate, members []seen) ([]etcd.Peer, error) {
	var remove []etcd.Peer
	var stay []seen
	for _, m := range members {
		switch {
		case m.ID == c.ID:
			return nil, nil
		case m.Name == c.Name && m.alive:
			return nil, join.Refuse("the cluster already has a running server named %s, at %s; give this one its own --node-name", m.Name, m.URL)
		case !m.alive && (m.Name == c.Name || m.Learner):
			remove = append(remove, m.Peer)
		case m.URL == c.PeerURL:
			return nil, join.Refuse("the member %[1]s already has the address %[2]s; if this host replaces it, first run `skerry member remove %[1]s` on another server", m.Name, m.URL)
		default:
			stay = append(stay, m)
		}
	}
	if at := slices.IndexFunc(stay, func(m seen) bool { return m.Learner }); at >= 0 {
		return nil, fmt.Errorf("%s is joining, and servers join one at a time", stay[at].Name)
	}
	// etcd's own rule: the voters that are up must be a quorum of the larger cluster.
	if voters, up, down := count(stay); voters > 1 && up < etcd.Quorum(voters+1) {
		return nil, fmt.Errorf("adding a server would risk quorum while %s does not answer; start it, or run `skerry member remove` for it", strings.Join(down, " or "))
	}
	return remove, nil
}

// chooseRemoval returns the named member, unless the cluster would have no quorum without it.
func chooseRemoval(name string, members []seen) (etcd.Peer, error) {
	at := slices.IndexFunc(members, func(m seen) bool { return m.Name == name || m.ID.String() == name })
	if at < 0 {
		var names []string
		for _, m := range members {
			names = append(names, m.Name)
		}
		return etcd.Peer{}, join.Refuse("there is no member named %q; the members are %s", name, strings.Join(names, ", "))
	}
	target := members[at].Peer
	voters, up, down := count(slices.Delete(slices.Clone(members), at, at+1))
	switch {
	case target.Learner:
	case voters == 0:
		return etcd.Peer{}, join.Refuse("%s is the only member, and removing it would end the cluster", target.Name)
	case up < etcd.Quorum(voters):
		return etcd.Peer{}, join.Refuse("removing %s would break quorum: %d of the remaining %d members would be up, and %d are needed; start or remove %s first",
			target.Name, up, voters, etcd.Quorum(voters), strings.Join(down, ", "))
	}
	return target, nil
}

func count(members []seen) (voters, up int, down []string) {
	for _, m := range members {
		switch {
		case m.Learner:
		case m.alive:
			up++
		default:
			down = append(down, m.Name)
		}
	}
	return up + len(down), up, down
}
